"""Reading a payload, filtering on it, and using it in templates, subjects and seeded files."""
