"""Every public call on one simulated frame."""

import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import imodels
import shap
from sklearn.feature_selection import RFE
from sklearn.inspection import partial_dependence

import forestry
from benchmarks.shared.shapes import SIGNALS
from benchmarks.speed.case import LEAF, Case
from benchmarks.speed.jobs import THREADS, Call, Job
from forestry.statistics.importance.measures import MEASURES
from forestry.statistics.selection.methods import METHODS

REFITS = 10
EXPLAINED_ROWS = 100
_SPLITS = {
    "classification": ["unbiased", "gini", "entropy", "misclassification"],
    "regression": ["unbiased", "variance"],
    "survival": ["unbiased", "logrank"],
}


def simulated_jobs(case: Case) -> Iterator[Job]:
    for group in (fits, predictions, explanations, measures, tests, selections, others):
        yield from group(case)


def fits(case: Case) -> Iterator[Job]:
    for split in _SPLITS[case.task]:
        peer = case.python_fit("scikit-learn", criterion=split) if split == "entropy" else case.peer_fit
        yield Job(case.own_fit(f"fit, {split}", split=split), peer, case.loss)
    yield Job(case.own_fit("fit, two threads"), case.own_fit("one thread", threads=1), case.loss)
    for screen in ("enriched", "xrf") if case.is_small or case.shape.rows < 500 else ():
        yield Job(case.own_fit(f"fit, {screen}", screen=screen), None, case.loss)


def predictions(case: Case) -> Iterator[Job]:
    batch = Call("predict", partial(case.forest.predict, case.frame))
    yield Job(Call("performance", lambda: case.fresh().performance()))
    if case.task == "survival":
        peer = case.r("ranger", "predict(forest, d)", setup=f"forest <- {case.ranger()}") if case.is_small else None
        yield Job(batch, peer)
        yield Job(Call("predict_survival", partial(case.forest.predict_survival, case.frame)), peer)
        return
    yield Job(batch, Call("sklearnex", partial(case.peer_model.predict, case.matrix)))
    if case.suits_slow_peers:
        plain = case.python_fit("scikit-learn").run().set_params(n_jobs=1)
        one_row = Call("predict one row", partial(case.forest.predict, case.frame[:1]))
        yield Job(one_row, Call("scikit-learn", partial(plain.predict, case.matrix[:1])))
    if case.task == "regression":
        peer = case.r(
            "ranger",
            "predict(f, x, type='quantiles')",
            setup=f"x <- d[-1]; y <- d$y; f <- {case.ranger('quantreg=TRUE')}",
        )
        yield Job(Call("predict_quantiles", lambda: case.fresh().predict_quantiles(case.frame)), peer)
        yield Job(Call("predict_interval", lambda: case.fresh().predict_interval(case.frame)))


def explanations(case: Case) -> Iterator[Job]:
    """On one thread, as shap has no more. Each side prepares its trees anew."""
    if case.is_huge:
        return
    model = case.fit(threads=1)._model
    own = Call("explain", lambda: forestry.Forest(model).explain(case.frame[:EXPLAINED_ROWS]))
    if case.task == "survival" or not case.suits_slow_peers:
        yield Job(own)
        return
    trees = case.python_fit("scikit-learn").run()
    rows = case.matrix[:EXPLAINED_ROWS]
    yield Job(own, Call("shap", lambda: shap.TreeExplainer(trees).shap_values(rows, check_additivity=False)))


def measures(case: Case) -> Iterator[Job]:
    """Each alone beside `permutation`, and with its fit beside any peer."""
    usual = Call("permutation", lambda: case.fresh().importance(), case.scores)
    scores = "result$variable.importance"
    peers = {
        "permutation": case.r("ranger", case.ranger("importance='permutation'"), scores),
        "corrected_impurity": case.r("ranger", case.ranger("importance='impurity_corrected'"), scores),
    }
    if case.task != "survival":
        peers["impurity"] = Call("sklearnex", lambda: case.peer_fit.run().feature_importances_)
    if case.is_small:
        peers["holdout"] = case.r("ranger", case.ranger(function="holdoutRF"), scores)
    if case.shape.rows < 1_000 and case.is_small:
        control = f"cforest_unbiased(ntree={case.shape.trees}, mtry={case.mtry}, minbucket={LEAF})"
        party = f"cforest({case.r_formula}, d, controls={control})"
        if case.task != "survival":
            peers["conditional"] = case.r("party", f"varimp({party}, conditional=TRUE)", "result")
        peers["minimal_depth"] = case.r("randomForestSRC", f"max.subtree({case.rfsrc()})", "-result$order[, 1]")
    for name in (name for name, measure in MEASURES.items() if case.task in measure.tasks):
        if name != "permutation" and not (MEASURES[name].grows_forests and case.shape.rows > 50_000):
            own = Call(f"importance, {name}", lambda name=name: case.fresh().importance(name), case.scores)
            yield Job(own, usual, case.ranking)
        if name in peers and (name == "permutation" or (case.suits_slow_peers)):
            own = Call(f"fit and importance, {name}", lambda name=name: case.fit().importance(name), case.scores)
            yield Job(own, peers[name], case.ranking)


def tests(case: Case) -> Iterator[Job]:
    def test(method: str, **options: int) -> Call:
        return Call(f"fit and test, {method}", lambda: case.fit().significance(method, **options), case.rejected)

    rejected = "result[, 'pvalue'] <= 0.05"
    yield Job(test("auto"), None, case.found)
    yield Job(test("z"), None, case.found)
    if case.shape.columns > 1_000:
        corrected = case.ranger("importance='impurity_corrected'")
        yield Job(
            test("janitza"), case.r("ranger", f"importance_pvalues({corrected}, 'janitza')", rejected), case.found
        )
    if case.is_huge:
        return
    permuting = case.ranger("importance='permutation'")
    altmann = f"for (i in 0:{REFITS}) {{ {permuting}; y <- sample(y) }}"
    subsample = f"subsample({case.rfsrc('importance=TRUE')}, B={REFITS}, verbose=FALSE)"
    yield Job(test("altmann", refits=REFITS), case.r("ranger", altmann) if case.suits_slow_peers else None)
    yield Job(test("subsample", refits=REFITS), case.r("randomForestSRC", subsample) if case.is_small else None)
    yield Job(test("shadow", refits=REFITS))
    if case.is_small:
        yield Job(test("column", refits=REFITS))


def selections(case: Case) -> Iterator[Job]:
    if case.is_huge:
        return
    trees, peers = case.shape.trees if case.suits_slow_peers else 20, {}
    if case.task != "survival" and case.suits_slow_peers:
        peers["boruta"] = case.r(
            "Boruta", f"Boruta(x, y, num.trees={trees}, num.threads={THREADS})", "result$finalDecision == 'Confirmed'"
        )
        eliminator = RFE(
            case.python_forest("sklearnex").set_params(max_features="sqrt"), n_features_to_select=SIGNALS, step=0.2
        )
        peers["recursive"] = Call("sklearnex with RFE", lambda: eliminator.fit(case.matrix, case.y).support_)
    if case.task == "classification" and case.suits_slow_peers:
        run = f"varSelRF(x, y, ntree={round(2.5 * trees)}, ntreeIterat={trees})"
        peers["backward"] = case.r("varSelRF", run, "colnames(x) %in% result$selected.vars")
    select = partial(forestry.select, case.formula, case.frame, trees=trees, threads=THREADS)
    for method in METHODS:
        if method == "conditional":  # it refuses most of these shapes; conditional.py times it
            continue
        own = Call(f"select, {method}", partial(select, method=method), lambda own: case.by_term(own.table, "selected"))
        yield Job(own, peers.get(method), case.found)
    if case.is_small:
        yield Job(Call("select and validate", lambda: select().validate()))


def others(case: Case) -> Iterator[Job]:
    rulefit = partial(forestry.rulefit, case.formula, case.frame, threads=THREADS)
    kind = {"two classes": imodels.RuleFitClassifier, "regression": imodels.RuleFitRegressor}.get(case.shape.response)
    peer = (
        Call("imodels", lambda: kind().fit(case.matrix, case.y), case.python_predictions)
        if kind and case.is_small
        else None
    )
    yield Job(Call("rulefit", rulefit, lambda model: model.predict(case.new).to_numpy()), peer, case.loss)
    yield Job(Call("fit and summary", lambda: case.fit().summary()))
    has_peer, path = case.task != "survival", Path(tempfile.mkdtemp(), "model")
    peer = Call("sklearnex", lambda: partial_dependence(case.peer_model, case.matrix[:1000], [4], grid_resolution=20))
    yield Job(Call("partial_dependence", partial(case.forest.partial_dependence, "x4")), peer if has_peer else None)
    saving = Call(
        "sklearnex with pickle", lambda: path.with_suffix(".pickle").write_bytes(pickle.dumps(case.peer_model))
    )
    loading = Call("sklearnex with pickle", lambda: pickle.loads(path.with_suffix(".pickle").read_bytes()))
    for rows, peers in ((True, (None, None)), (False, (saving, loading) if has_peer else (None, None))):
        suffix = "" if rows else " without rows"
        yield Job(Call("save" + suffix, partial(case.forest.save, path, training_rows=rows, smallest_leaf=1)), peers[0])
        yield Job(Call("load" + suffix, partial(forestry.load, path)), peers[1])
