# Writes survival.json: curves, concordance, Cox fits and scores at a time, with ties, weights, late entry and
# competing risks. Run it in this folder.
suppressMessages({library(survival); library(riskRegression); library(prodlim)})
set.seed(1)
n <- 150
d <- data.frame(x = round(rnorm(n), 2), flag = rbinom(n, 1, 0.5), w = sample(1:4, n, TRUE))
latent <- cbind(runif(n, 0, 30), rexp(n, exp(0.7 * d$x) / 15), rexp(n, exp(d$flag - 0.5 * d$x) / 40))
d$fine <- round(apply(latent, 1, min), 2) + 0.01
d$time <- ceiling(d$fine)
d$cause <- apply(latent, 1, which.min) - 1
d$status <- as.integer(d$cause > 0)
d$entry <- floor(d$time * runif(n) * rbinom(n, 1, 0.5))
d$risk <- round(plogis(d$x / 2 - 0.5), 2)
times <- c(1, 2.5, 5, 10)

curve <- function(response) {
  fit <- summary(survfit(response ~ 1, weights = d$w, id = seq_len(n)), times = times)
  if (is.null(fit$pstate)) rbind(1 - fit$surv) else t(fit$pstate[, -1])
}
curves <- with(d, list(
  "Surv(time, status)" = curve(Surv(time, status)), "Surv(fine, status)" = curve(Surv(fine, status)),
  "Surv(entry, time, status)" = curve(Surv(entry, time, status)),
  "Surv(time, factor(cause))" = curve(Surv(time, factor(cause))),
  "Surv(fine, factor(cause))" = curve(Surv(fine, factor(cause))),
  "Surv(entry, time, factor(cause))" = curve(Surv(entry, time, factor(cause)))))

cox <- coxph(Surv(entry, time, status) ~ x + flag, d, weights = w, ties = "breslow", robust = TRUE, id = seq_len(n))
efron <- update(cox, ties = "efron")
late <- list(efron = list(coefficients = coef(efron), std_errors = sqrt(diag(vcov(efron)))),
             coefficients = coef(cox), martingale = unname(residuals(cox)),
             scores = unname(residuals(cox, "score")), information = unname(solve(cox$naive.var)),
             c_index = concordance(Surv(entry, time, status) ~ risk, d, weights = w, reverse = TRUE)$concordance)

plain <- with(d, data.frame(time, cause, z = x, flag))
causes <- CSC(Hist(time, cause) ~ z + flag, plain, ties = "breslow")
by_cause <- list(coefficients = t(sapply(causes$models, coef)),
                 incidence = predictRisk(causes, plain[1:5, ], times = times, cause = 1))

scores <- function(formula, data, ...) {
  found <- Score(list(data$risk), formula, data, times = 5, summary = "ipa", ...)
  brier <- found$Brier$score
  list(brier = brier$Brier[2], brier_se = brier$se[2], null_brier = brier$Brier[1], scaled_brier = brier$IPA[2],
       auc = found$AUC$score$AUC, auc_se = found$AUC$score$se)
}
repeated <- d[rep(seq_len(n), d$w), ]  # whole weights count as copies
at_a_time <- list(tied = scores(Hist(time, status) ~ 1, d), fine = scores(Hist(fine, status) ~ 1, d),
                  weighted = scores(Hist(time, status) ~ 1, repeated),
                  competing = scores(Hist(time, cause) ~ 1, d, cause = 1))
jsonlite::write_json(list(data = d, times = times, curves = curves, late = late, by_cause = by_cause,
                          at_a_time = at_a_time), "survival.json", dataframe = "columns", auto_unbox = TRUE, digits = 8)
