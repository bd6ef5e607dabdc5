"""Real tables: held-out likelihood against pyAgrum, classification, and the Sachs interventions."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import pyagrum as gum
from common import SHARED, quick, report
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import natjax as nj
from natjax.data import encode
from natjax.sklearn import NetworkClassifier

FOLDS = 2 if quick else 5
OPTIONS = {"models": "table"} if quick else {}
TARGETS = {
    "car.data": "deal",
    "house-votes-84.data": 0,
    "titanic_train.csv": "Survived",
    "CancerMAX1.txt": "LungCancer",
    "CancerOR2_10k.txt": "LungCancer",
    "sachs.interventional.txt": "Akt",
    "agaricus-lepiota.data": "edibility",
}
SEARCHES = {
    "MIIC": lambda learner: learner.useMIIC(),
    "climb, BIC": lambda learner: learner.useGreedyHillClimbing().useScoreBIC(),
    "climb, BDeu": lambda learner: learner.useGreedyHillClimbing().useScoreBDeu(),
}
PRIORS = [*product(["Smoothing"], [0.01, 0.1, 0.5, 1]), *product(["BDeu"], [1, 10])]


def read(name):
    return nj.read_table(SHARED / "data" / "tables" / name)


def coded(table):
    """natjax's states and bins as numbers. A gap is one more state, since pyAgrum's search takes none."""
    rows = encode(table)
    codes = pd.DataFrame(rows.codes, columns=[variable.name for variable in rows.variables])
    codes = codes.loc[:, codes.nunique() > 1]
    return codes.apply(lambda column: np.unique(column, return_inverse=True)[1])


def agrum_scores(codes, held):
    """The mean log-likelihood of the held rows, for each of pyAgrum's searches and priors."""
    codes, template = codes.add_prefix("x"), gum.BayesNet()
    for name, column in codes.items():
        template.add(gum.RangeVariable(name, name, 0, int(column.max())))
    for search, choose in SEARCHES.items():
        learner = gum.BNLearner(codes[~held], template)
        choose(learner)
        dag = learner.learnDAG()
        for prior, weight in PRIORS:
            fitter = gum.BNLearner(codes[~held], template)
            getattr(fitter, f"use{prior}Prior")(weight)
            net = fitter.learnParameters(dag, False)
            tables = [net.cpt(name) for name in codes]
            probs = [t.toarray()[tuple(codes.loc[held, list(t.names)[::-1]].to_numpy().T)] for t in tables]
            yield f"{search}, {prior} {weight}", np.log(probs).sum(axis=0).mean()


def likelihood(codes):
    """natjax has its defaults. pyAgrum has whichever search and prior turn out best on the held-out rows."""
    folds = np.random.default_rng(0).permutation(len(codes)) % FOLDS
    ours = nj.cross_validate(codes, folds=folds, **OPTIONS)["log_likelihood"]
    theirs = pd.DataFrame([dict(agrum_scores(codes, folds == fold)) for fold in range(FOLDS)])
    best = theirs.mean().idxmax()
    lead = ours - theirs[best]
    return {
        "natjax, nats a row": f"{ours.mean():.4f}",
        "pyAgrum": f"{theirs[best].mean():.4f}",
        "lead": f"{lead.mean():+.4f} ± {lead.sem():.4f}",
        "pyAgrum's best": best,
    }


def accuracy(table, codes, target):
    """natjax takes the table as it comes, and the others take the codes."""
    features, labels = codes.drop(columns=target), codes[target]
    logistic = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression(max_iter=1000))
    entrants = {
        "natjax, % right": (NetworkClassifier(**OPTIONS), table.drop(columns=target)),
        "logistic regression": (logistic, features),
        "naive Bayes": (CategoricalNB(min_categories=features.max().to_numpy() + 1), features),
    }
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    return {
        name: 100 * cross_val_score(model, rows, labels, cv=folds, error_score="raise").mean()
        for name, (model, rows) in entrants.items()
    }


def sachs():
    table, consensus = read("sachs.interventional.txt"), nj.load(SHARED / "data/networks/sachs.bif.gz")
    for name, marks in ("ignored", None), ("used", table["INT"]):
        net = nj.learn(table.drop(columns="INT"), interventions=marks, **OPTIONS)
        found = nj.compare(net, consensus)
        yield {
            "Sachs interventions": name,
            "arcs": len(net.arcs),
            "skeleton F1": found.loc["skeleton", "f1"],
            **{f"arc {measure}": found.loc["dag", measure] for measure in found},
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore", nj.NatjaxWarning)
    report(list(sachs()))
    likelihoods, accuracies = [], []
    for name, target in list(TARGETS.items())[: 2 if quick else None]:
        table = read(name).drop(columns="INT", errors="ignore")
        codes = coded(table)
        likelihoods.append({"table": name, **likelihood(codes)})
        accuracies.append({"table": name, "target": target, **accuracy(table, codes, target)})
    report(likelihoods)
    report(accuracies)
