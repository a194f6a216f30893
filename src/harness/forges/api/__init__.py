"""The forges' REST APIs: one module for each forge, and one for each resource."""
