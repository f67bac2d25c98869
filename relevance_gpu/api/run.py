"""A scored batch that can also be saved and exported."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from relevance_gpu.exports.finds import Findings
from relevance_gpu.exports.formats import export
from relevance_gpu.names import Names
from relevance_gpu.pages.report import write_report_of
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.pipeline.run import ScoredRun
from relevance_gpu.pipeline.saving import save_run
from relevance_gpu.sharing.keep import Keep
from relevance_gpu.store.decision import decision_of
from relevance_gpu.store.run import StoredRun


class Run(ScoredRun):
    """What `RelevancePipeline.triage` returns. Its tables follow the model as that learns.

    `scratch` holds the pictures that came from memory, for as long as the run lives.
    """

    def __init__(
        self, stored: StoredRun, model: ModelFiles, scratch: Sequence[TemporaryDirectory] = ()
    ) -> None:
        super().__init__(stored, model)
        self._scratch = scratch

    def save(self, folder: str | os.PathLike, keep: Names | None = None) -> None:
        """Write the files of `relevance-gpu triage`, which `relevance-gpu review` opens.

        The report blurs people and leaves out positions, unless `keep` names them.
        """
        scratch, target = [Path(each.name) for each in self._scratch], Path(folder).expanduser()
        stored = replace(self.stored, keep=Keep.of(keep).names)
        save_run(target, stored, self.model, self.results, scratch, write_report_of)

    def export(self, format: str, out: str | os.PathLike, **options: Any) -> str:
        """Write the finds as `relevance-gpu export` does, and say what was written.

        The options are that command's flags, such as `only` and `gap`.
        """
        findings = Findings(self.stored, decision_of(self.stored, self.results), self.originals)
        options.setdefault("gpus", int(self.detector.known.is_cuda))
        return export(findings, format, out, **options)
