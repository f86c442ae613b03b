"""The one guard on output folders. It refuses a folder that a command must not write to, and changes nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from beam_correl.core import InputError
from beam_correl.store.checkpoint import HEAD
from beam_correl.store.folder import Folder
from beam_correl.store.tables import REJECTED, TABLES, TRANSFORMS_TABLE

ENGINE_SETTINGS = "engine.bin"
EMPTY = "empty.parquet"  # lets a table with no rows be opened
TABLE_FILE = re.compile(r"(?P<group>all|many|[0-9a-f]{16})-(?P<sequence>\d{12}|latest)\.parquet")


@dataclass(frozen=True)
class Product:
    """What one command leaves in a folder."""

    command: str
    tables: tuple[str, ...]  # each is a folder of files
    file_name: str  # a pattern
    state_folder: str | None = None

    def files(self, root: Folder) -> Iterator[tuple[str, str, bool]]:
        """Each file that would be read as part of a table: the table, its name, and whether it is this product's."""
        for table in self.tables:
            for name in (root / table).names():
                if not name.startswith((".", "_")):
                    yield table, name, re.fullmatch(self.file_name, name) is not None

    def has_state(self, root: Folder, name: str = HEAD) -> bool:
        return self.state_folder is not None and name in (root / self.state_folder).names()

    def is_in(self, root: Folder) -> bool:
        # Results and stores both keep rejected records and transforms, so those do not tell which a folder holds.
        return self.has_state(root) or any(
            is_own and table not in (REJECTED, TRANSFORMS_TABLE) for table, _, is_own in self.files(root)
        )


_OF_A_RUN = f"{TABLE_FILE.pattern}|{re.escape(EMPTY)}"
RESULTS = Product("cluster", (*TABLES, REJECTED, TRANSFORMS_TABLE), _OF_A_RUN, "_checkpoint")
STORE = Product("index", (REJECTED, TRANSFORMS_TABLE), _OF_A_RUN, "_summaries")
ANSWER = Product("query", ("assignments", "clusters", "windows"), r"query\.parquet")
LABELS = Product("records", ("labels",), r"labels\.parquet")


def guard(
    root: Folder,
    product: Product,
    *,
    resume: bool = False,
    overwrite: bool = False,
    on_engine: bool = False,
) -> None:
    """`resume` goes on from a local checkpoint or, `on_engine`, lets a restored job back into its folder."""
    if resume and overwrite:
        raise InputError("Give `resume=True` or `overwrite=True`, not both.")
    root.names()  # refuses a file in the folder's place
    present = [one for one in (RESULTS, STORE, ANSWER, LABELS) if one.is_in(root)]
    for other in present:
        if other is not product and set(other.tables) & set(product.tables):
            raise InputError(
                f"{root.location} holds the results of {other.command!r}. Choose another folder."
            )
    for table, name, is_own in product.files(root):
        if not is_own:
            raise InputError(
                f"{(root / table).location} holds {name}, which beam-correl did not write. "
                "Move it, or choose another folder."
            )
    if resume and on_engine:
        if product.has_state(root):
            raise InputError(f"{root.location} is from a local run, which an engine cannot continue.")
        if not product.has_state(root, ENGINE_SETTINGS):
            raise InputError(f"{root.location} is not the `output` of the job to resume.")
    elif product in present and not overwrite and not (resume and product.has_state(root)):
        can_resume = product.has_state(root) and not on_engine
        advice = (
            "It has no checkpoint to resume; " if resume else "`resume=True` continues them; " * can_resume
        )
        raise InputError(f"{root.location} already holds results. {advice}`overwrite=True` starts again.")
