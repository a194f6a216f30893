"""How an action is declared, and the actions that several panes or screens share."""
