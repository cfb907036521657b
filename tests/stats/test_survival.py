import json

import numpy as np
import pandas as pd
import pytest

import macstate
from macstate import InputError
from macstate.stats.time_to_event import kaplan_meier, log_rank, search_cuts


def cohort(rng, size=120, hazard=lambda score: 0):
    score = rng.normal(size=size)
    death, follow_up = rng.exponential(np.exp(-hazard(score)), size), rng.uniform(0.5, 3, size)
    return score, np.minimum(death, follow_up), death < follow_up


def run(score, time, status, event="status", columns=None, **options):
    names = [f"p{at}" for at in range(len(score))]
    sheet = pd.DataFrame({"time": time, event.partition("=")[0]: status, **(columns or {})}, names)
    scores = pd.DataFrame({"polarity": score}, names)
    return macstate.survival(scores, samples=sheet, time="time", event=event, permutations=50, **options)


def test_log_rank_tests_equal_the_authors(data):
    folder = data / "smart/survival"
    oracle = pd.read_csv(folder / "oracle_logrank.tsv", sep="\t")
    for name, summary in json.loads((folder / "oracle_summary.json").read_text()).items():
        options = {"time": "time", "event": "status", "score": name, "noise_margin": summary["noise_margin"]}
        result = macstate.survival(folder / "oracle_scores.tsv", samples=folder / "gse3143-survival.txt", **options)
        found = result["cuts"].query("kind != 'best of all'").sort_values("cut")[["cut", "n_high", "chi_square", "p"]]
        np.testing.assert_allclose(found, oracle[oracle["score"] == name][["cut", "n_high", "chisq", "p"]], rtol=1e-8)


def test_cox_equals_r_s(data):
    """survival 3.5: coxph(Surv(time, status) ~ scale(C14_3) + ER)."""
    folder = data / "smart/survival"
    options = {"time": "time", "event": "status", "score": "C14_3", "covariates": "n ER level"}
    fit = macstate.survival(folder / "oracle_scores.tsv", samples=folder / "gse3143-survival.txt", **options)[
        "survival"
    ]
    np.testing.assert_allclose(
        fit[["hazard_ratio", "low", "high", "p"]].iloc[0],
        [0.888202082, 0.648536209, 1.216436226, 0.459977123],
        rtol=1e-5,
    )
    assert fit["p_proportional_hazards"].item() == pytest.approx(0.859956032)


@pytest.mark.parametrize(
    ("options", "ratio", "low", "steady"),
    [
        ({}, 2.24025417, 1.752642, 0.685772814),
        ({"covariates": "age,stage", "within": "site"}, 2.4139739, 1.843049, 0.351710287),
        ({"covariates": "eventless,age"}, 2.2106857, 1.73080549, 0.644048026),
        ({"covariates": "age,months"}, 2.25668113, 1.75944887, 0.68707831),
        ({"covariates": "site", "within": "site"}, 2.36740415, 1.8257976, 0.392529533),
    ],
)
def test_ties_strata_and_useless_covariates_equal_coxph_and_cox_zph(options, ratio, low, steady):
    rng = np.random.default_rng(0)
    score, age = rng.normal(size=120), rng.normal(60, 9, 120)
    columns = {"age": age, "months": 12 * age, "stage": rng.choice([*"abc"], 120), "site": rng.choice([*"xy"], 120)}
    time, status = np.ceil(6 * rng.exponential(np.exp(-score / 2))), rng.random(120) < 0.7
    columns["eventless"] = np.where(~status & (np.arange(120) < 30), "u", "v")
    fit = run(score, time, status, columns=columns, **options)["survival"]
    np.testing.assert_allclose(fit[["hazard_ratio", "low", "p_proportional_hazards"]], [[ratio, low, steady]], 1e-5)


def test_a_score_without_a_finite_hazard_ratio_gets_none():
    score, time, status = cohort(np.random.default_rng(0))
    for result in (run(-time, time, status), run(score, time, status, columns={"twin": 2 * score}, covariates="twin")):
        assert result.answer == "No Cox model could be fitted."


def test_a_clinical_sheet_as_tcga_writes_it(tmp_path):
    score, time, status = cohort(np.random.default_rng(0))
    stage = np.array(["I", "II"] * 60)
    sheet = pd.DataFrame(
        {
            "case": [f"p{at}" for at in range(120)],
            "vital_status": ["Not Reported", *np.where(status, "Dead", "Alive")[1:]],
            "to_death": np.where(status, time.astype(str), "[Not Applicable]"),
            "to_follow_up": np.where(status, "'--", time.astype(str)),
            "stage": ["I", "NA", *stage[2:]],
        }
    )
    sheet.to_csv(tmp_path / "clinical.tsv", sep="\t", index=False)
    scores = pd.DataFrame({"polarity": score}, sheet["case"])
    options = {"samples": tmp_path / "clinical.tsv", "event": "vital_status=Dead", "covariates": "stage"}
    expected = run(score[2:], time[2:], status[2:], columns={"stage": stage[2:]}, covariates="stage")["survival"]
    pd.testing.assert_frame_equal(
        macstate.survival(scores, time="to_death,to_follow_up", **options)["survival"], expected
    )
    with pytest.raises(InputError, match="without an event have no time"):
        macstate.survival(scores, time="to_death", **options)


def test_row_numbers_do_not_join_scores_to_patients(tmp_path):
    score, time, status = cohort(np.random.default_rng(0), hazard=lambda score: score)
    table = pd.DataFrame({"id": [f"p{at}" for at in range(120)], "polarity": score, "time": time, "status": status})
    table[["id", "polarity"]].to_csv(tmp_path / "scores.csv")
    table.drop(columns="polarity").sort_values("time", ignore_index=True).to_csv(tmp_path / "sheet.csv")
    for scores in (tmp_path / "scores.csv", table[["id", "polarity"]]):
        found = macstate.survival(scores, samples=tmp_path / "sheet.csv", time="time", event="status", permutations=9)
        pd.testing.assert_frame_equal(found["survival"], run(score, time, status)["survival"])


def test_smart_s_noise_margins_travel_with_its_scores(data, tmp_path):
    folder = data / "smart/survival"
    macstate.profile(folder, methods="smart").write(tmp_path, report=False)
    options = {"time": "time", "event": "status", "score": "smart_c13"}
    cuts = macstate.survival(tmp_path, samples=folder / "gse3143-survival.txt", **options)["cuts"].set_index("kind")[
        "cut"
    ]
    assert cuts["StepMiner + margin"] - cuts["StepMiner"] == pytest.approx(1.5626, rel=0.05)


def test_kaplan_meier():
    times, share = kaplan_meier(np.array([1, 2, 2, 3, 4.0]), np.array([1, 1, 0, 0, 1], bool))
    assert times.tolist() == [1, 2, 3, 4] and share.tolist() == pytest.approx([0.8, 0.6, 0.6, 0])


def test_the_cut_search_holds_its_level_and_its_power():
    rng = np.random.default_rng(0)
    null = [search_cuts(*cohort(rng), 199, seed) for seed in range(2000)]
    false, uncorrected = (
        np.mean([getattr(found, name).min() < 0.05 for found in null]) for name in ("p_corrected", "p")
    )
    cohorts = [cohort(rng, hazard=lambda score: 0.7 * (score > 0) - 0.35) for _ in range(400)]
    power = np.mean([search_cuts(*own, 199).p_corrected.min() < 0.05 for own in cohorts])
    textbook = np.mean([log_rank(time, event, score > 0)[1] < 0.05 for score, time, event in cohorts])
    print(f"cut search: false {false:.3f} (uncorrected {uncorrected:.3f}), power {power:.3f}, textbook {textbook:.3f}")
    assert false <= 0.06 < 0.3 < uncorrected and power >= 0.8 and 0.87 < textbook < 0.93


def test_a_score_that_only_follows_abundance_is_not_prognostic():
    rng = np.random.default_rng(0)
    content, time, status = cohort(rng, 400, lambda content: content)
    scores = pd.DataFrame({"polarity": content + rng.normal(0, 0.5, 400), "macrophage_content": content}).add_prefix(
        "p", axis=0
    )
    sheet = pd.DataFrame({"time": time, "status": status}, scores.index)
    adjusted, crude = (
        macstate.survival(own, samples=sheet, time="time", event="status")["survival"]["p"].item()
        for own in (scores, scores[["polarity"]])
    )
    assert crude < 1e-10 and adjusted > 0.05


def test_an_effect_that_fades_fails_the_check_and_a_horizon_censors():
    rng = np.random.default_rng(0)
    score, early, _ = cohort(rng, 400, lambda score: 2 * score)
    time = np.where(early < 0.3, early, 0.3 + rng.exponential(size=400))
    assert "Proportional hazards" in [check.name for check in run(score, time, time < 2).checks]
    fit = run(score, time, time < 2, horizon=0.3)["survival"].iloc[0]
    assert fit["events"] == (time < 0.3).sum() and fit["p_proportional_hazards"] > 0.05
    assert run(score, np.ceil(time), time < 2, horizon=1).headline["events"] == (time <= 1).sum()


@pytest.mark.parametrize(
    ("event", "lived", "died"),
    [
        ("status", "alive", "Dead"),
        ("status", "FALSE", "TRUE"),
        ("os", "0:LIVING", "1:DECEASED"),
        ("dss", "0:ALIVE OR DEAD TUMOR FREE", "1:DEAD WITH TUMOR"),
        ("status", "1:Alive", "0:Dead"),
        ("status=2", 1, 2),
        ("censored=0", 1, 0),
    ],
)
def test_status_spellings(event, lived, died):
    score, time, status = cohort(np.random.default_rng(0))
    expected = run(score, time, status.astype(int))["survival"]
    pd.testing.assert_frame_equal(run(score, time, np.where(status, died, lived), event)["survival"], expected)


@pytest.mark.parametrize(
    ("event", "lived", "died"),
    [("status", 1, 2), ("CNSR", 1, 0), ("disease_free", "yes", "no"), ("alive", "TRUE", "FALSE"), ("status", "a", "b")],
)
def test_a_status_that_reads_both_ways_is_refused(event, lived, died):
    score, time, status = cohort(np.random.default_rng(0))
    with pytest.raises(InputError, match=f"--event {event}=VALUE"):
        run(score, time, np.where(status, died, lived), event)


def test_repeated_patients_are_refused_and_strata_are_cut_apart():
    score, time, status = cohort(np.random.default_rng(0))
    columns = {"Patient ID": np.arange(120) // 2, "site": ["primary", "relapse"] * 60}
    with pytest.raises(InputError, match="more than once"):
        run(score, time, status, columns=columns)
    assert run(score, time, status, columns=columns, subset="site=primary").headline["patients"] == 60
    cuts = run(score, time, status, columns={"site": columns["site"]}, within="site")["cuts"].query(
        "kind == 'StepMiner'"
    )
    assert cuts["p"].iloc[1] == pytest.approx(log_rank(time[1::2], status[1::2], score[1::2] >= cuts["cut"].iloc[1])[1])
