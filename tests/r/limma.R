# Writes limma.json: simulated counts, and limma's moderated tests of them. Run it in this folder.
library(edgeR)
set.seed(1)
group <- factor(rep(c("a", "b", "c"), 4))
pair <- factor(rep(1:4, each = 3))
means <- exp(rnorm(300, 6, 1.4))
effects <- rnorm(300) * (runif(300) < 0.3)
expected <- outer(means, rep(c(0.6, 1.5, 1, 0.8), 3)) * exp(outer(effects, group == "b") + matrix(rnorm(1200, 0, 0.3), 300)[, pair])
counts <- matrix(rnbinom(3600, mu = expected, size = rgamma(300, 4, 0.2)), 300)
counts <- counts[apply(counts, 1, min) >= 10, ]

sizes <- apply(counts / exp(rowMeans(log(counts))), 2, median)
sizes <- sizes / exp(mean(log(sizes)))
logs <- log2(t(t(counts) / sizes) + 0.5)
holes <- logs
holes[sample(length(holes), 150)] <- NA
of <- function(fit) topTable(eBayes(fit, trend = TRUE), "groupb", Inf, sort.by = "none", confint = TRUE)
paired <- model.matrix(~ pair + group)
jsonlite::write_json(
  list(
    counts = counts, holes = holes, sizes = sizes,
    plain = of(lmFit(logs, model.matrix(~group))),
    paired = of(lmFit(logs, paired)),
    with_holes = of(lmFit(holes, model.matrix(~group))),
    voom = of(lmFit(voom(calcNormFactors(DGEList(counts)), paired), paired))[c("logFC", "adj.P.Val")]
  ),
  "limma.json", digits = I(8), dataframe = "columns", na = "null"
)
