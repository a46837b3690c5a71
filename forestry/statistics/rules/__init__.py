"""RuleFit: boosted trees propose rules, and a lasso chooses among them."""
