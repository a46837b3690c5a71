# Writes proportionality.json: cox.zph on the data of survival.json. Run it in this folder.
library(survival)
d <- as.data.frame(jsonlite::read_json("survival.json", simplifyVector = TRUE)$data)
p_values <- function(formula) unname(cox.zph(coxph(formula, d), global = FALSE)$table[, "p"])
jsonlite::write_json(list(fine = p_values(Surv(fine, status) ~ x + flag),
                          tied = p_values(Surv(time, status) ~ x + flag),
                          late = p_values(Surv(entry, time, status) ~ x + flag),
                          stratified = p_values(Surv(time, status) ~ x + flag + strata(w))),
                     "proportionality.json", digits = 8)
