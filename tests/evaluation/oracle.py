"""TrackEval's figures for a folder of truth and a folder of results, under our names."""

import numpy as np
import pytest
import trackeval

HOTA_KEYS = ("HOTA", "DetA", "AssA", "DetRe", "DetPr", "AssRe", "AssPr", "LocA")
SHARES = {key: key for key in (*HOTA_KEYS, "MOTA", "MOTP", "MODA", "sMOTA", "IDF1", "IDR", "IDP")}
SHARES |= {"Recall": "CLR_Re", "Precision": "CLR_Pr"}
COUNTS = {key: key for key in ("IDSW", "Frag", "MT", "PT", "ML", "IDTP", "IDFN", "IDFP")}
COUNTS |= {"TP": "CLR_TP", "FN": "CLR_FN", "FP": "CLR_FP"}
QUIET = {"PRINT_CONFIG": False}
METRICS = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(dict(QUIET)), trackeval.metrics.Identity(dict(QUIET))]


def folders(truth, results):
    return QUIET | {
        "GT_FOLDER": str(truth),
        "TRACKERS_FOLDER": str(results.parent),
        "TRACKERS_TO_EVAL": [results.name],
        "TRACKER_SUB_FOLDER": "",
    }


def motchallenge(truth, results, benchmark="MOT17"):
    sequences = dict.fromkeys(file.stem for file in results.glob("*.txt"))
    config = folders(truth, results) | {"BENCHMARK": benchmark, "SKIP_SPLIT_FOL": True, "SEQ_INFO": sequences}
    return score(trackeval.datasets.MotChallenge2DBox(config), results)


def kitti(truth, results):
    return score(trackeval.datasets.Kitti2DBox(folders(truth, results)), results)


def bdd100k(truth, results):
    return score(trackeval.datasets.BDD100K(folders(truth, results)), results)


def in_memory(labels, result):
    """The figures for two tables of one class, with nothing excused."""
    frames = range(1, max(labels.last_frame, result.last_frame) + 1)
    data = {"num_timesteps": len(frames)}
    for side, table in ("gt", labels), ("tracker", result):
        ids, numbers = np.unique(table.ids, return_inverse=True)
        data |= {f"num_{side}_ids": len(ids), f"num_{side}_dets": len(table)}
        data[f"{side}_ids"] = [numbers[table.rows_at(frame)] for frame in frames]
    ious = trackeval.datasets.MotChallenge2DBox._calculate_box_ious
    data["similarity_scores"] = [
        ious(labels.detections_at(frame)[:, :4], result.detections_at(frame)[:, :4], "x0y0x1y1") for frame in frames
    ]
    return renamed(merged(metric.eval_sequence(data) for metric in METRICS))


def score(data_set, results):
    """Figures by class and then by sequence or "combined"; the class "pooled" has only "combined"."""
    raw = {name: data_set.get_raw_seq_data(results.name, name) for name in data_set.seq_list}
    fields = {}
    for label in data_set.class_list:
        prepared = {name: data_set.get_preprocessed_seq_data(one, label) for name, one in raw.items()}
        own = {name: merged(metric.eval_sequence(one) for metric in METRICS) for name, one in prepared.items()}
        fields[label] = own | {"combined": merged(metric.combine_sequences(own) for metric in METRICS)}
    totals = {label: one["combined"] for label, one in fields.items()}
    fields["pooled"] = {"combined": merged(metric.combine_classes_det_averaged(totals) for metric in METRICS)}
    return {label: {name: renamed(one) for name, one in own.items()} for label, own in fields.items()}


def merged(parts):
    return {key: value for part in parts for key, value in part.items()}


def renamed(fields):
    shares = {ours: 100 * float(np.mean(fields[theirs])) for ours, theirs in SHARES.items()}
    return shares | {ours: int(fields[theirs]) for ours, theirs in COUNTS.items()}


def assert_same(ours, theirs, tolerance=1e-9):
    ours = {key: value for key, value in ours.items() if not key.startswith("m")}
    assert ours == pytest.approx(theirs, rel=0, abs=tolerance)
