"""`rulefit`, and the rule model that it returns."""
