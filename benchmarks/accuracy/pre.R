# pre with its defaults on the frame `d`, in five folds by row number. Prints loss, terms, stability and CPU seconds a fit.
set.seed(1)
folds <- (seq_len(nrow(d)) - 1) %% 5
family <- if (!is.factor(d$y)) "gaussian" else if (nlevels(d$y) == 2) "binomial" else "multinomial"
loss <- 0; seconds <- 0; columns <- list()
for (fold in 0:4) {
  setTimeLimit(cpu = 30)
  seconds <- seconds + system.time(model <- pre::pre(y ~ ., d[folds != fold, ], family = family))[['user.self']]
  setTimeLimit()
  test <- d[folds == fold, ]
  predicted <- predict(model, test, type = "response")
  if (family == "binomial") predicted <- cbind(1 - predicted, predicted)
  observed <- if (is.factor(d$y)) outer(test$y, levels(d$y), "==") else test$y
  loss <- loss + sum((predicted - observed)^2)
  terms <- coef(model)
  terms <- terms[rowSums(Filter(is.numeric, terms) != 0) > 0 & terms$rule != "(Intercept)", ]
  dummies <- model.matrix(y ~ ., d)
  columns[[fold + 1]] <- vapply(seq_len(nrow(terms)), function(k) {
    if (startsWith(terms$rule[k], "rule")) as.numeric(eval(parse(text = terms$description[k]), d))
    else dummies[, terms$rule[k]]
  }, numeric(nrow(d)))
}
stability <- mean(combn(5, 2, function(pair) {
  a <- columns[[pair[1]]]; b <- columns[[pair[2]]]
  if (!ncol(a) || !ncol(b)) return(as.numeric(ncol(a) == ncol(b)))
  alike <- abs(cor(a, b)) >= 0.9
  mean(c(rowSums(alike), colSums(alike)) > 0)
}))
cat("\n", loss / nrow(d), mean(sapply(columns, ncol)), stability, seconds / 5)
