"""Running the program, and reading what it wrote."""

import functools
import json
import os
import re
import resource
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[3]
SAMPLE = ROOT / "samples/measures.txt"


def start(*command, env=None, **options):
    """`env` is laid over the environment, and a variable that is None there is unset."""
    variables = {name: str(value) for name, value in (os.environ | (env or {})).items() if value is not None}
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    return subprocess.Popen([str(part) for part in command], env=variables, **pipes, **options)


def finish(process, text=None):
    stdout, stderr = process.communicate(text)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(*command, input=None, **options):
    if input is not None:
        options["stdin"] = subprocess.PIPE
    return finish(start(*command, **options), input)


def succeeds(*command):
    result = run(*command)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def kernel_paths(evaluate, device):
    """The variable that chooses a path of exact kernels, and the paths that this machine has."""
    variable = "LOCKSTEP_CPU_ISA" if device == "cpu" else "LOCKSTEP_CUDA_PATH"
    message = evaluate(numerics="exact", env={variable: "other"}, device=device, status=2).stderr
    return variable, re.search(rf'{variable} is "other".* one of: (.*)\.', message)[1].split(", ")


@dataclass
class Evaluation:
    process: subprocess.CompletedProcess
    folder: Path

    @property
    def stderr(self):
        return self.process.stderr

    @property
    def path(self):
        return self.folder / "evaluation.report.json"

    @functools.cached_property
    def report(self):
        return json.loads(self.path.read_text())

    @functools.cached_property
    def tokens(self):
        return load_file(self.folder / "tokens.safetensors")

    @property
    def digests(self):
        return self.report["lockstep"]["digests"]

    @property
    def divergence(self):
        return self.report["lockstep"]["divergence"]

    @property
    def losses(self):
        return self.tokens["subject_loss"]

    @functools.cached_property
    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}


@dataclass
class Job:
    command: list
    out: Path
    report_out: Path

    def start(self, *launcher, **options):
        return start(*launcher, *self.command, **options)

    def finish(self, process, status=0):
        finished = finish(process)
        assert finished.returncode == status, finished.stderr
        return Evaluation(finished, self.report_out)

    def run(self, *launcher, status=0, **options):
        return self.finish(self.start(*launcher, **options), status)

    @property
    def journals(self):
        return sorted(self.out.glob("journal/*"))

    @property
    def timings(self):
        return json.loads((self.out / "timings.json").read_text())

    def journal_size(self):
        try:
            return sum(path.stat().st_size for path in self.journals)
        except FileNotFoundError:
            return 0

    def await_journal(self, process, size):
        """Returns once the journal is longer than `size`, or the process has ended."""
        while process.poll() is None and self.journal_size() <= size:
            time.sleep(0.001)

    def fill_disk(self, size=100_000, **options):
        """Runs until the journal, or any other file, would be longer than `size`."""
        limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))
        return self.run(status=3, preexec_fn=limit, **options)
