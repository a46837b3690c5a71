# Writes outside.json: paired differences between two predictions of the same rows, and curves by third of risk.
# Run it in this folder.
suppressMessages({library(survival); library(riskRegression); library(prodlim); library(pROC)})
set.seed(1)
n <- 600
d <- data.frame(x = round(runif(n, -1.5, 1.5), 3), z = round(rnorm(n), 3))
d$y <- rbinom(n, 1, plogis(1.2 * d$x + 0.6 * d$z))
latent <- cbind(rexp(n, 0.4), rexp(n, 0.5 * exp(0.8 * d$x + 0.4 * d$z)), rexp(n, 0.2))
d$time <- round(apply(latent, 1, min), 4) + 0.0001
d$cause <- apply(latent, 1, which.min) - 1
d$status <- as.integer(d$cause > 0)
d$points <- round(2 * d$x + 3 * d$z)  # a score with ties
d$simple <- round(plogis(d$x), 6)
d$rich <- round(plogis(d$x + 0.5 * d$z), 6)

delong <- roc.test(roc(d$y, d$x, direction = "<", quiet = TRUE), roc(d$y, d$points, direction = "<", quiet = TRUE))
auc <- unname(-diff(delong$estimate))
by_x <- coxph(Surv(time, status) ~ x, d)
by_points <- coxph(Surv(time, status) ~ points, d)
harrell <- concordance(by_x, by_points)

contrasts <- function(formula, ...) {
  found <- Score(list(simple = d$simple, rich = d$rich), formula, d, null.model = FALSE, ...)
  list(auc = c(found$AUC$contrasts$delta.AUC, found$AUC$contrasts$se),
       brier = c(found$Brier$contrasts$delta.Brier, found$Brier$contrasts$se))
}
d$third <- cut(d$x, quantile(d$x, 0:3 / 3), include.lowest = TRUE)
jsonlite::write_json(list(data = d[names(d) != "third"],
                          delong = c(auc, auc / unname(delong$statistic)),
                          harrell = c(-diff(unname(coef(harrell))), sqrt(c(1, -1) %*% vcov(harrell) %*% c(1, -1))),
                          binary = contrasts(y ~ 1),
                          survival = contrasts(Hist(time, status) ~ 1, times = 1),
                          competing = contrasts(Hist(time, cause) ~ 1, times = 1, cause = 1),
                          kaplan_meier = 1 - summary(survfit(Surv(time, status) ~ third, d), times = 1)$surv,
                          aalen_johansen = summary(survfit(Surv(time, factor(cause)) ~ third, d), times = 1)$pstate[, 2]),
                     "outside.json", dataframe = "columns", auto_unbox = TRUE, digits = 8)
