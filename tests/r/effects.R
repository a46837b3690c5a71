# Writes effects.json: effects, and a trial's unadjusted differences, on the data of regression.json. Run it in this folder.
library(survival)
library(mgcv)
d <- as.data.frame(jsonlite::read_json("regression.json", simplifyVector = TRUE)$data)
d$kind <- factor(d$w %% 3, c(1, 0, 2))
terms <- c("flag", "kind0", "kind2")
of <- function(fit) list(estimate = unname(coef(fit)[terms]), error = unname(sqrt(diag(vcov(fit)))[terms]))
levels <- list(
  number = of(lm(number ~ flag + kind, d)),
  two = of(glm(two ~ flag + kind, binomial, d)),
  count = of(glm(count ~ flag + kind + offset(exposure), quasipoisson, d)),
  grade = of(MASS::polr(factor(grade) ~ flag + kind, d, Hess = TRUE, control = list(reltol = 1e-14))),
  survival = of(coxph(Surv(time, status) ~ flag + kind, d)),
  matched = of(clogit(two ~ flag + kind + strata(site), d))
)

# A free slope and started logarithm, with changes of it under a ridge that REML chooses.
knots <- sort(d$z)[round(1:9 / 10 * (nrow(d) - 1)) + 1]
hinges <- function(z) pmax(outer(z, knots, "-"), 0)
bends <- hinges(d$z)
deciles <- unname(quantile(d$z, c(0.1, 0.5, 0.9)))
gaps <- diff(deciles)
side <- sign(diff(gaps))
ends <- sort(unique(side * (d$z - deciles[2])))
start <- max(prod(gaps) / abs(diff(gaps)), ends[2] - 2 * ends[1])
started <- function(z) log1p(side * (z - deciles[2]) / start)
spline <- gam(number ~ z + started(z) + bends, data = d, paraPen = list(bends = list(diag(9))), method = "REML")
quartiles <- quantile(d$z, c(0.25, 0.75), type = 1)
between_quartiles <- sum(coef(spline)[-1] * diff(cbind(quartiles, started(quartiles), hinges(quartiles))))

welch <- t.test(number ~ flag, d)
curves <- summary(survfit(Surv(time, status) ~ flag, d), times = 15)
trial <- list(number = -rev(welch$conf.int), risk = -diff(curves$surv), risk_error = sqrt(sum(curves$std.err^2)))
jsonlite::write_json(list(levels = levels, spline = between_quartiles, trial = trial), "effects.json", digits = 10, auto_unbox = TRUE)
