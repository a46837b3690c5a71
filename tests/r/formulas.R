# Writes formulas.json: Rscript tests/r/formulas.R. The frame is R_FRAME of tests/data/test_formula.py.
frame <- data.frame(
  i = c(7L, -7L, 2L, 0L, NA), j = c(1L, 2L, 1L, 0L, 0L), x = c(1000, 7.5, -0.25, 0, NaN),
  g = c("it's", 'a"b', "a\\b", "\u00e9)\t", NA),
  stage = ordered(c("low", "high", "middle", "low", NA), c("low", "middle", "high"))
)
terms <- c(
  "i %/% 2", "i %% 2", "i %% -3", "-i %/% 2", "3 * i %/% 2", "i^2 %% 5", "x %% 0.5", "x %/% 365.25", "i %% 4 %/% 2",
  "i %in% c(2, -7)", "!i %in% c(2, 7)", "x %in% 7.5", "g %in% c('x', \"it's\")", "2 * i %in% c(7)",
  "i & j", "i | j", "!i", "!x", "x & j", "!j == 1", "j | i & x", "(i > 0) + (j > 0) == 2", "(i > 0) == 1",
  "g == 'it\\'s'", 'g == "a\\"b"', "g == 'a\\\\b'", "g == '\\u00e9)\\t'", "g == '\\x69t\\x27s'",
  "stage > 'low'", "'middle' >= stage", "floor(log10(abs(x) + (x == 0)))", "log10(abs(x)) >= 3", "2^-j^2"
)
values <- lapply(terms, function(term) as.numeric(eval(str2lang(term), frame)))
jsonlite::write_json(setNames(values, terms), "tests/r/formulas.json", na = "null", digits = NA)
