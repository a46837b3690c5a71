# Writes censoring.json: scores at a time where censoring follows the risk, by a Cox model of it and by Kaplan-Meier.
# Run it in this folder.
suppressMessages({library(survival); library(riskRegression); library(prodlim)})
set.seed(1)
n <- 1000
d <- data.frame(x = round(rnorm(n), 2), flag = rbinom(n, 1, 0.5))
latent <- cbind(rexp(n, 0.5 * exp(0.6 * d$x + 0.4 * d$flag)), rexp(n, 0.4 * exp(0.7 * d$x)), rexp(n, 0.2))
d$time <- round(apply(latent, 1, min), 4) + 0.0001
d$cause <- apply(latent, 1, which.min) - 1
d$status <- as.integer(d$cause > 0)
risk <- 1 - exp(-0.4 * exp(0.7 * d$x))

scores <- function(formula, ...) {
  found <- Score(list(risk), formula, d, times = 1, null.model = FALSE, ...)
  list(brier = found$Brier$score$Brier, brier_se = found$Brier$score$se,
       auc = found$AUC$score$AUC, auc_se = found$AUC$score$se)
}
jsonlite::write_json(list(data = d,
                          survival = scores(Hist(time, status) ~ x + flag, cens.model = "cox"),
                          competing = scores(Hist(time, cause) ~ x + flag, cens.model = "cox", cause = 1),
                          kaplan_meier = scores(Hist(time, status) ~ 1)),
                     "censoring.json", dataframe = "columns", auto_unbox = TRUE, digits = 8)
