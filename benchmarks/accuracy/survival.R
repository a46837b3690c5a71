# randomForestSRC with its defaults, and a spline Cox model, on the frame `d`. Each `fold` from 0 is predicted by the other
# rows. Prints four numbers a row: each model's score, and its risk by the time `horizon`.
suppressMessages({library(survival); library(randomForestSRC)})
options(rf.cores = 1)
found <- matrix(NA, nrow(d), 4)
for (fold in unique(d$fold[d$fold >= 0])) {
  test <- d$fold == fold
  training <- d[!test, names(d) != "fold"]
  forest <- predict(rfsrc(Surv(time, status) ~ ., training, seed = -1), d[test, ])
  x <- training[!names(training) %in% c("time", "status")]
  curved <- vapply(x, function(column) is.numeric(column) && length(unique(column)) > 10, TRUE)
  terms <- ifelse(curved, sprintf("splines::ns(%s, 3)", names(x)), names(x))
  cox <- coxph(reformulate(terms, "Surv(time, status)"), training, model = TRUE)
  found[test, ] <- cbind(forest$predicted, 1 - forest$survival[, findInterval(horizon, forest$time.interest)],
                         predict(cox, d[test, ]), 1 - c(summary(survfit(cox, d[test, ]), times = horizon)$surv))
}
cat("\n", t(found))
