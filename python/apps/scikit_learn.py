"""Five estimators of scikit-learn-intelex on the GPU, against scikit-learn's own."""

import os
from typing import Any

import dpctl
import numpy
import sklearnex
from sklearn import cluster, datasets, decomposition, linear_model, metrics, neighbors
from sklearnex.cluster import DBSCAN, KMeans
from sklearnex.decomposition import PCA
from sklearnex.linear_model import LinearRegression
from sklearnex.neighbors import KNeighborsClassifier

from apps.checks import close, require, run

POINTS, LABELS = datasets.make_blobs(600, 6, centers=4, cluster_std=2.5, random_state=0)
POINTS = POINTS.astype(numpy.float32)


def same_groups(actual: Any, expected: Any) -> str:
    require(len(set(expected)) > 2, "the data has too few groups to tell")
    require(metrics.adjusted_rand_score(actual, expected) == 1, "the groups differ")
    return f"the same {len(set(expected))} groups"


def k_means() -> str:
    options = {"n_clusters": 4, "init": POINTS[:4], "n_init": 1, "tol": 0}
    # oneDAL's `assign_clusters` ignores the events that it is given, and so reads the centroids'
    # squares without waiting for them. Adversarial mode exposes that, on Intel's v1 too.
    in_order = "SOFT_GPU_SEED" in os.environ
    target = dpctl.SyclQueue("level_zero:gpu", property="in_order") if in_order else "gpu"
    with sklearnex.config_context(target_offload=target):
        gpu = KMeans(**options).fit(POINTS)
    cpu = cluster.KMeans(**options).fit(POINTS)
    same_groups(gpu.labels_, cpu.labels_)
    findings = close(gpu.cluster_centers_, cpu.cluster_centers_, 1e-4)
    return f"{findings}, on an in-order queue" if in_order else findings


def linear_regression() -> str:
    target = POINTS @ numpy.arange(1, 7, dtype=numpy.float32) + LABELS.astype(numpy.float32)
    gpu, cpu = LinearRegression(), linear_model.LinearRegression()
    close(gpu.fit(POINTS, target).coef_, cpu.fit(POINTS, target).coef_, 1e-3)
    return close(gpu.predict(POINTS), cpu.predict(POINTS), 1e-4)


def nearest_neighbours() -> str:
    gpu = KNeighborsClassifier(algorithm="brute").fit(POINTS[:500], LABELS[:500])
    cpu = neighbors.KNeighborsClassifier(algorithm="brute").fit(POINTS[:500], LABELS[:500])
    new = POINTS[500:]
    require(numpy.array_equal(gpu.predict(new), cpu.predict(new)), "the classes differ")
    return close(gpu.kneighbors(new)[0], cpu.kneighbors(new)[0], 1e-4)


def pca() -> str:
    options = {"n_components": 3, "svd_solver": "covariance_eigh"}
    gpu, cpu = PCA(**options).fit(POINTS), decomposition.PCA(**options).fit(POINTS)
    close(gpu.explained_variance_, cpu.explained_variance_, 1e-4)
    # A component's sign is arbitrary.
    return close(abs(gpu.transform(POINTS)), abs(cpu.transform(POINTS)), 1e-3)


def dbscan() -> str:
    # With two samples to a core, no point lies on a border, where the order of visits would decide.
    options = {"eps": 4.0, "min_samples": 2}
    gpu, cpu = DBSCAN(**options).fit(POINTS), cluster.DBSCAN(**options).fit(POINTS)
    return same_groups(gpu.labels_, cpu.labels_)


if __name__ == "__main__":
    sklearnex.set_config(
        target_offload="gpu", allow_fallback_to_host=False, allow_sklearn_after_onedal=False
    )
    run(
        {
            "KMeans": k_means,
            "LinearRegression": linear_regression,
            "KNeighborsClassifier": nearest_neighbours,
            "PCA": pca,
            "DBSCAN": dbscan,
        }
    )
