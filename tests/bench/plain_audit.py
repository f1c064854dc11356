"""The sixteen variants as one would first write them: pandas, scikit-learn, a torch DataLoader.

It has our models, epochs and sharing of fits, and gives the same scores. It uses none of our code
but the list of ratios.
"""

import copy
import itertools

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import brier_score_loss, f1_score, log_loss, recall_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from nids_lib.methods.views import RATIOS


def ranks(frame, domain):
    def rank(column):
        known = np.sort(domain[column.name].dropna())
        return column.where(column.isna(), np.searchsorted(known, column, "right") / len(known))

    return frame.apply(rank)


def align(target, source):
    def quantiles(u):
        known = np.sort(source[u.name].dropna())
        place = np.ceil(u.fillna(1) * len(known) - 1e-9).astype(int) - 1
        return u.where(u.isna(), known[place])

    return target.rank(method="max", pct=True).apply(quantiles)


def ratios(frame):
    columns = {name: frame.eval(f"({a}) / ({b})") for name, (a, b) in RATIOS.items()}
    return pd.DataFrame(columns).replace([np.inf, -np.inf], np.nan)


def loader(*tensors, size=256):
    return DataLoader(TensorDataset(*tensors), size, shuffle=True, drop_last=len(tensors[0]) > size)


def some_batches(count, *tensors):
    epochs = itertools.repeat(loader(*tensors))
    return itertools.islice(itertools.chain.from_iterable(epochs), count)


class Mlp:
    def fit(self, frame, y, training, invariant=False):
        logs = FunctionTransformer(lambda x: np.sign(x) * np.log1p(np.abs(x)))
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        self.scale = make_pipeline(imputer, logs, StandardScaler()).fit(frame)
        counts = np.bincount(y)
        weights = torch.tensor(len(y) / len(counts) / counts).float()
        self.net = nn.Sequential(
            *(nn.Linear(frame.shape[1], 256), nn.BatchNorm1d(256), nn.ReLU()),
            *(nn.Linear(256, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, len(counts))),
        )
        optimizer = torch.optim.Adam(self.net.parameters(), training.learning_rate)
        loss = nn.CrossEntropyLoss(weights)
        batches = loader(self.inputs(frame), torch.tensor(y), size=training.batch_size)
        for _ in range(training.mlp_epochs):
            for x, labels in batches:
                optimizer.zero_grad()
                if invariant:
                    share, other = (
                        torch.distributions.Beta(0.4, 0.4).sample(),
                        torch.randperm(len(x)),
                    )
                    out = self.net(functional.dropout(share * x + (1 - share) * x[other], 0.2))
                    (share * loss(out, labels) + (1 - share) * loss(out, labels[other])).backward()
                else:
                    loss(self.net(x), labels).backward()
                optimizer.step()
        return self

    def inputs(self, frame):
        return torch.tensor(self.scale.transform(frame)).float()

    @torch.no_grad()
    def predict_proba(self, frame):
        return self.net.eval()(self.inputs(frame)).double().softmax(1).numpy()

    def batchnorm(self, target):
        new = copy.deepcopy(self)
        torch.optim.swa_utils.update_bn(loader(new.inputs(target), size=1_024), new.net)
        return new

    def maximize_information(self, target, anchor, chosen):
        new = copy.deepcopy(self)
        movable = [*new.net[1].parameters(), *new.net[4].parameters()]
        optimizer, anchor = torch.optim.Adam(movable, chosen.learning_rate), torch.tensor(anchor)
        for (x,) in some_batches(chosen.updates, new.inputs(target)):
            optimizer.zero_grad()
            log_p = new.net.train()(x).log_softmax(1)
            mean = log_p.exp().mean(0)
            entropy = -(log_p.exp() * log_p).sum(1).mean()
            (entropy + chosen.mu * (mean * (mean / anchor).log()).sum()).backward()
            optimizer.step()
        return new.batchnorm(target)

    def fine_tune(self, pool, labels, chosen):
        new = copy.deepcopy(self)
        optimizer = torch.optim.Adam(new.net.parameters(), chosen.fine_tune_rate)
        if len(pool):
            for x, y in some_batches(
                chosen.fine_tune_updates, new.inputs(pool), torch.tensor(labels)
            ):
                optimizer.zero_grad()
                functional.cross_entropy(new.net.eval()(x), y).backward()
                optimizer.step()
        return new


def conformal_sets(calibration, y, target, alpha):
    scores = [np.sort(1 - calibration[y == c, c]) for c in range(target.shape[1])]
    thresholds = [
        np.append(s, np.inf)[int(np.ceil((len(s) + 1) * (1 - alpha))) - 1] for s in scores
    ]
    return 1 - target <= thresholds


def em(target, source_prior):
    def reweight(proba):
        weighted = proba * prior / source_prior + 1e-300
        return weighted / weighted.sum(1, keepdims=True)

    prior = source_prior
    for _ in range(1_000):
        previous, prior = prior, reweight(target).mean(0)
        if np.abs(prior - previous).max() < 1e-7:
            break
    return reweight(target)


def score(calibration, y_calibration, proba, y, partner, alpha):
    called, confidence = proba.argmax(1), proba.max(1)
    threshold = np.quantile(calibration.max(1), np.mean(calibration.argmax(1) != y_calibration))
    sets = conformal_sets(calibration, y_calibration, proba, alpha)
    gaps = pd.Series((called == y) - confidence).groupby(np.ceil(confidence * 10)).sum()
    return {
        "in_domain_macro_f1": f1_score(y_calibration, calibration.argmax(1), average="macro"),
        "macro_f1": f1_score(y, called, average="macro"),
        "accuracy": np.mean(called == y),
        "atc": np.mean(confidence >= threshold),
        "agreement": np.mean(called == partner.argmax(1)),
        "coverage": sets[np.arange(len(y)), y].mean(),
        "abstention": np.mean(sets.sum(1) != 1),
        "ece": gaps.abs().sum() / len(y),
        "brier": brier_score_loss(y, proba),
        "nll": log_loss(y, proba),
        **dict(enumerate(recall_score(y, called, average=None))),
    }


def audit(source, y_source, target, y_target, settings, seed):
    torch.manual_seed(seed)
    parts = train_test_split(source, y_source, test_size=0.25, stratify=y_source, random_state=seed)
    (train, held, y, y_held), chosen = parts, settings.adaptation
    rank = [ranks(train, train), ranks(held, train), ranks(target, target)]
    ratio = [ratios(frame) for frame in (train, held, target)]
    both = [pd.concat(frames, axis=1) for frames in zip(rank, ratio, strict=True)]
    views = {"source": [train, held, target], "rank": rank, "ratio": ratio, "rank_ratio": both}
    aligned, prior = align(target, train), np.bincount(y) / len(y)

    models, outputs = {}, {}

    def add(name, model, calibration_x, target_x):
        models[name] = model
        outputs[name] = model.predict_proba(calibration_x), model.predict_proba(target_x)

    for view, (x, *others) in views.items():
        trees = HistGradientBoostingClassifier(
            max_iter=settings.training.hgb_iterations, class_weight="balanced", random_state=seed
        )
        if view == "rank":  # Trees see only the order of values.
            add("hgb_rank", models["hgb_source"], held, aligned)
        else:
            add(f"hgb_{view}", trees.fit(x, y), *others)
        add(f"mlp_{view}", Mlp().fit(x, y, settings.training), *others)
    add("mlp_rank_ratio_invariant", Mlp().fit(both[0], y, settings.training, True), *both[1:])

    def adapt(name, model, target_x):
        models[name] = model
        outputs[name] = outputs[f"{name[:3]}_source"][0], model.predict_proba(target_x)

    for learner in ("hgb", "mlp"):
        adapt(f"{learner}_aligned", models[f"{learner}_source"], aligned)
        calibration, proba = outputs[f"{learner}_source"]
        outputs[f"{learner}_em"] = calibration, em(proba, prior)
    adapt("mlp_bn", models["mlp_source"].batchnorm(target), target)
    anchors = {"mlp_im_uniform": np.full(len(prior), 1 / len(prior)), "mlp_im_prior": prior}
    for name, anchor in anchors.items():
        adapt(name, models["mlp_source"].maximize_information(aligned, anchor, chosen), aligned)
        calibration, proba = outputs[name]
        sets = conformal_sets(calibration, y_held, proba, settings.alpha)
        pool, labels, called = sets.sum(1) == 1, sets.argmax(1), proba.argmax(1)
        if name == "mlp_im_prior":
            confidence = pd.Series(proba.max(1))
            floor = confidence.groupby(called).transform("quantile", 1 - chosen.top_share)
            pool &= (labels == called) & (called == outputs["hgb_aligned"][1].argmax(1))
            pool &= (confidence >= floor).to_numpy()
        adapt(f"{name}_pl", models[name].fine_tune(aligned[pool], labels[pool], chosen), aligned)

    def partner(name):
        view = name[4:].removesuffix("_invariant")
        view = "aligned" if view.startswith("im_") else "source" if view in ("bn", "em") else view
        return outputs[("mlp_" if name.startswith("hgb") else "hgb_") + view][1]

    rows = {
        name: score(calibration, y_held, proba, y_target, partner(name), settings.alpha)
        for name, (calibration, proba) in outputs.items()
    }
    return pd.DataFrame(rows).T.drop(["mlp_rank", "mlp_ratio"])
