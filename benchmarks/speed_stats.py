"""`survival` beside R's survival package, and the web page from the drop of a file to its report.

python benchmarks/speed_stats.py SCRATCH_FOLDER

The peer needs `Rscript`. It searches the cuts as we do, with a running sum for each shuffle, and draws no report.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from speed import measure, prepared

SCORES = ["polarity", "smart_overall", "mpi"]
PEER = """
library(survival)
given <- commandArgs(TRUE)
cohort <- merge(read.csv(given[1]), read.csv(given[2]), by = "sample")
excess <- residuals(coxph(Surv(days, died) ~ 1, cohort, ties = "breslow"))
inner <- seq(ceiling(nrow(cohort) / 10), floor(nrow(cohort) * 9 / 10))
for (name in c("polarity", "smart_overall", "mpi")) {
  cohort$score <- cohort[[name]]
  fit <- coxph(Surv(days, died) ~ scale(score) + macrophage_content + age + stage, cohort)
  print(summary(fit)); print(cox.zph(fit))
  print(survdiff(Surv(days, died) ~ score > median(score), cohort))
  print(survfit(Surv(days, died) ~ score > median(score), cohort))
  best <- function(values) max(abs(cumsum(values)[inner]))
  print(mean(replicate(1000, best(sample(excess))) >= best(excess[order(cohort$score)])))
}
"""
OPTIONS = {"time": "days", "event": "died", "covariates": "age,stage", "score": ",".join(SCORES)}
PYTHON = f"import macstate, sys; macstate.survival(sys.argv[1], samples=sys.argv[2], **{OPTIONS})"


def cohort(folder, patients):
    rng, names = np.random.default_rng(0), pd.Index([f"P{at}" for at in range(patients)], name="sample")
    scores = pd.DataFrame(rng.normal(size=(patients, 4)), names, [*SCORES, "macrophage_content"])
    death, end = rng.exponential(900 * np.exp(-0.3 * scores["polarity"])), rng.uniform(100, 2000, patients)
    sheet = {"days": np.ceil(np.minimum(death, end)), "died": (death < end).astype(int)}
    sheet |= {"age": rng.integers(30, 90, patients), "stage": rng.choice(["I", "II", "III", "IV"], patients)}
    paths = [str(folder / f"cohort_{patients}_{part}.csv") for part in ("scores", "sheet")]
    scores.round(5).to_csv(paths[0])
    pd.DataFrame(sheet, names).to_csv(paths[1])
    return paths


def survival(folder):
    print("| `survival`, three scores | patients | seconds | MB | R, seconds | R, MB |\n|---|---|---|---|---|---|")
    (script := folder / "survival.R").write_text(PEER, encoding="utf-8")
    for patients in (1000, 10_000):
        scores, sheet = cohort(folder, patients)
        options = [f"--{name}={value}" for name, value in OPTIONS.items()]
        command = ["-m", "macstate", "survival", scores, "--samples", sheet, *options, "-o", str(folder / "survival")]
        peer = "{:.2f} | {:.0f}".format(*measure(["Rscript", str(script), scores, sheet], 2))
        for name, words in {
            "the command, with its report": command,
            "from Python": ["-c", PYTHON, scores, sheet],
        }.items():
            seconds, peak = measure([sys.executable, *words])
            print(f"| {name} | {patients:,} | {seconds:.2f} | {peak:.0f} | {peer} |", flush=True)


def page(folder):
    print("| The web page, in Chromium | to what was detected, seconds | to the report's first figure |\n|---|---|---|")
    command = [sys.executable, "-m", "macstate", "serve", "--no-browser", "--folder", folder / "runs"]
    inputs = {"24 bulk samples": prepared(folder, "bulk.csv"), "240 bulk samples": prepared(folder, "bulk.gct")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            address = server.stdout.readline().split()[1]
            for name, file in inputs.items():
                read, whole = np.min([drop(tab, address, file) for _ in range(3)], axis=0)
                print(f"| {name} | {read:.2f} | {whole:.2f} |", flush=True)
        finally:
            server.terminate()


def drop(tab, address, file):
    tab.goto(address)
    time.sleep(2)  # The user looks for the file.
    start = time.perf_counter()
    tab.set_input_files("#files", file)
    # Playwright's own waits look less and less often.
    tab.wait_for_function("() => !document.getElementById('setup').hidden", polling=10)
    read = time.perf_counter() - start
    tab.click("#start")
    tab.wait_for_function("() => !document.getElementById('result').hidden", polling=10)
    tab.frame_locator("#report").locator(".main-svg").first.wait_for()
    return read, time.perf_counter() - start


if __name__ == "__main__":
    scratch = Path(sys.argv[1]).resolve()
    scratch.mkdir(parents=True, exist_ok=True)
    survival(scratch)
    print()
    page(scratch)
