"""Models that scikit-learn fits and skl2onnx exports give what scikit-learn predicts."""

import numpy as np
import pytest
from networks import noise

import ringlet

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

X = noise(400, 6)
TARGETS = {"value": X[:, 0] * X[:, 1] + X[:, 2], "two": 3 * (X[:, 0] > X[:, 1]), "four": X[:, :4].argmax(1) + 10}


def estimators():
    from sklearn import ensemble, impute, linear_model, neighbors, preprocessing, svm
    from sklearn.pipeline import make_pipeline

    scaled = impute.SimpleImputer(), preprocessing.StandardScaler(), preprocessing.Normalizer()
    return {
        "forest": ensemble.RandomForestClassifier(20, random_state=0),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0),
        "regression forest": ensemble.ExtraTreesRegressor(150, random_state=0),
        "logistic": make_pipeline(*scaled, linear_model.LogisticRegression()),
        "bins": make_pipeline(preprocessing.KBinsDiscretizer(4, encode="onehot-dense"), linear_model.Ridge()),
        "machine": svm.SVC(),
        "regression machine": svm.SVR(kernel="poly"),
        "neighbours": neighbors.KNeighborsClassifier(),
    }


@pytest.mark.parametrize(
    "kind, target",
    [
        *((kind, target) for kind in ("forest", "boosting", "logistic", "machine") for target in ("two", "four")),
        *((kind, "value") for kind in ("regression forest", "bins", "regression machine")),
        ("neighbours", "four"),
    ],
)
def test_an_export_predicts_the_same(kind, target):
    from skl2onnx import to_onnx

    estimator, rows = estimators()[kind].fit(X, TARGETS[target]), noise(50, 6, seed=1)
    model = to_onnx(estimator, X[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    predicted, *scores = ringlet.compile(model).run({"X": rows}).values()
    np.testing.assert_allclose(predicted.ravel(), estimator.predict(rows), atol=1e-4)
    if hasattr(estimator, "predict_proba"):
        np.testing.assert_allclose(scores[0], estimator.predict_proba(rows), atol=1e-5)
