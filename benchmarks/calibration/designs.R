# The standard tools for designs.py. The argument names one; data sets are read from stdin, and results written as CSV.
suppressMessages(library(survival))
tool <- commandArgs(TRUE)[1]

# Estimates, standard errors and degrees of freedom.
estimates <- function(d, terms) {
  model <- function(response, ...) reformulate(c(terms, "z", ...), response)
  fit <- switch(tool,
    lm = lm(model("y", "factor(site)"), d),
    lmer = suppressMessages(lme4::lmer(model("y", "(1 | site)"), d, control = lme4::lmerControl(calc.derivs = FALSE))),
    glm = glm(model("y", "factor(site)"), binomial, d),
    clogit = clogit(model("y", "strata(site)"), d),
    GEE = geepack::geeglm(model("y"), gaussian, d, id = site, corstr = "exchangeable"),
    coxph = coxph(model("Surv(time, y)", "strata(site)"), d),
    "quasi-Poisson" = glm(model("y", "factor(site)", "offset(log(time))"), quasipoisson, d))
  values <- if (tool == "lmer") lme4::fixef(fit) else coef(fit)
  df <- if (tool %in% c("lm", "quasi-Poisson")) df.residual(fit) else Inf
  list(value = values[terms], error = sqrt(diag(as.matrix(vcov(fit))))[terms], df = df)
}

results <- function(d) {
  terms <- grep("^(cause|null)", names(d), value = TRUE)
  p_value <- sapply(terms, function(term) with(estimates(d, term), 2 * pt(-abs(value / error), df)))
  joint <- estimates(d, grep("^cause", terms, value = TRUE))
  margin <- qt(0.975, joint$df) * joint$error
  data.frame(term = terms, p_value, lower = (joint$value - margin)[terms], upper = (joint$value + margin)[terms],
             row.names = NULL)
}

sets <- read.csv(file("stdin"))
write.csv(do.call(rbind, lapply(split(sets, sets$set), results)), row.names = FALSE)
