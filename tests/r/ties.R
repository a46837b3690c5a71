# Writes ties.json: Cox fits with Efron's ties, for follow-up that is recorded at five visits. Run it in this folder.
library(survival)
set.seed(2)
n <- 300
d <- data.frame(x = sample(-2:2, n, TRUE), flag = rbinom(n, 1, 0.5), w = sample(1:4, n, TRUE), site = rep(1:100, 3))
latent <- cbind(runif(n, 1, 12), rexp(n, 0.15 * exp(0.3 * d$x) * 4^d$flag), rexp(n, 0.1 * exp(-0.4 * d$x)))
d$time <- pmin(ceiling(apply(latent, 1, min)), 5)
d$cause <- (apply(latent, 1, which.min) - 1) * (apply(latent, 1, min) < 5)
d$status <- as.integer(d$cause > 0)
d$entry <- floor(d$time * runif(n) * rbinom(n, 1, 0.5))
profiles <- data.frame(x = c(-1, 1), flag = c(0, 1))

estimates <- function(fit) list(coefficients = unname(coef(fit)), std_errors = unname(sqrt(diag(vcov(fit)))))
with_curves <- function(fit) c(estimates(fit), list(survival = unname(t(summary(survfit(fit, profiles), times = 1:5)$surv))))
both <- coxph(Surv(entry, time, status) ~ x + flag, d, weights = w, robust = TRUE, id = seq_len(n))
fits <- list(
  plain = with_curves(coxph(Surv(time, status) ~ x + flag, d)),
  weights = with_curves(coxph(Surv(time, status) ~ x + flag, d, weights = w, robust = TRUE)),
  late = with_curves(coxph(Surv(entry, time, status) ~ x + flag, d)),
  clusters = with_curves(coxph(Surv(time, status) ~ x + flag, d, cluster = site)),
  both = c(with_curves(both), list(martingale = unname(residuals(both)), scores = unname(residuals(both, "score")),
                                   information = solve(both$naive.var), log_likelihoods = both$loglik)))
causes <- lapply(1:2, function(k) estimates(coxph(Surv(time, cause == k) ~ x + flag, d)))
jsonlite::write_json(list(data = d, profiles = profiles, fits = fits, causes = causes), "ties.json",
                     dataframe = "columns", auto_unbox = TRUE, digits = 8)
