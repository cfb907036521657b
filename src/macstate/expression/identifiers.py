"""From the names in a user's file to genes: the kind of id, the species, and Excel's damage."""

import datetime
import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from macstate.core.errors import listing
from macstate.core.numbers import matches
from macstate.expression import genes
from macstate.expression.refusals import BadExpression

Names = Sequence[str] | np.ndarray
_KINDS = {
    "symbol": "symbols",
    "ensembl": "Ensembl genes",
    "transcript": "transcripts",
    "entrez": "Entrez ids",
}
_OTHER_ENSEMBL = r"^(ENS[A-Z]{3,5}[GT]\d{6}|FBGN\d|WBGENE\d)"
_OTHER_MHC = {"RT1-": "rat", "SLA-": "pig", "BOLA-": "cattle", "MAMU-": "macaque", "MAFA-": "macaque"}
_OTHER_MHC |= {"DLA-": "dog", "OVAR-": "sheep", "PATR-": "chimpanzee"}
_GENOMES = {"human": r"GRCH3\d|HG[13]\d|HUMAN", "mouse": r"GRCM3\d|MM\d\d?|MOUSE"}
_ENSEMBL = {"human": "ENS", "mouse": "ENSMUS"}
_ANY_GENOME = "|".join(_GENOMES.values())
_BETWEEN_FIELDS = '[|_:;,/ ()="]+'
_LEAST_OF_A_GENOME, _ROWS_FOR_SPECIES = 50, 2000
_MOST_DATES = 1000  # More are a column of dates or numbers.
_DATE = r"^(\d{5}|\d+[/.-]\d+[/.-]\d+( [\d:]+)?|\d+[-. ]+[MSD]..([-. ]\d+)?|[MSD]\S{2,3}[- ]\d+)$"
_MONTH_FAMILIES = {3: ("MARCH", "MARC"), 9: ("SEPT", "SEP"), 12: ("DEC",)}
_MONTHS = {"MAR": 3, "MRZ": 3, "MÄR": 3, "SEP": 9, "DEC": 12, "DEZ": 12}


@dataclass(frozen=True)
class GeneMatch:
    species: str
    genes: np.ndarray
    """The gene of each row, or -1."""
    column: str = ""
    kind: str = ""
    repaired: dict[str, str] = field(default_factory=dict)
    ambiguous: list[str] = field(default_factory=list)

    @cached_property
    def found(self) -> int:
        return int(np.count_nonzero(np.bincount(self.genes + 1)[1:]))


def match_genes(ids: Mapping[str, Names], species: str | None = None) -> GeneMatch:
    """Resolve rows by the best of their id columns; the other columns fill its gaps."""
    written = {name: _trimmed(values) for name, values in ids.items()}
    if species is None and len(next(iter(written.values()))) > 4 * _ROWS_FOR_SPECIES:
        some = np.linspace(0, len(next(iter(written.values()))) - 1, _ROWS_FOR_SPECIES).astype(int)
        trial = match_genes({name: values.take(some) for name, values in written.items()})
        # Entrez ids are told from other numbers only by the whole column.
        species = trial.species if trial.found > _ROWS_FOR_SPECIES / 3 and trial.kind != _KINDS["entrez"] else None
    keys = {name: _Keys.of(pc.utf8_upper(values)) for name, values in written.items()}
    tried = {
        candidate: sorted(
            (replace(_match_column(values, candidate), column=name) for name, values in keys.items()),
            key=lambda match: -match.found,
        )
        for candidate in ([species] if species else genes.SPECIES)
    }
    if species is None:
        human, mouse = (tried[candidate][0] for candidate in genes.SPECIES)
        species = _species(human, mouse, written[human.column])
    best, *others = tried[species]
    found = best.genes.copy()
    for match in others:
        # A column of descriptions or chromosomes hits a few genes by chance, and disagrees with the best.
        both = (found >= 0) & (match.genes >= 0)
        if both.any() and (found[both] == match.genes[both]).mean() > 0.8:
            gaps = (found < 0) & ~np.isin(match.genes, found)
            found[gaps] = match.genes[gaps]
    return replace(best, genes=found)


def _trimmed(names: Names) -> pa.Array:
    return pc.utf8_trim(pa.array(names, pa.string()), " \t\"'\u00a0")


def genome_species(name: str) -> str | None:
    return next((species for species, known in _GENOMES.items() if re.match(f"(?i){known}", name)), None)


def several_genomes(source: str) -> BadExpression:
    return BadExpression(f"{source} holds both human and mouse genes. Say which the macrophages are, with --species.")


def one_genome(ids: dict[str, Names], species: str | None, source: str) -> dict[str, Names]:
    """The ids without those of the other species, where reads were mapped to both genomes at once."""
    for values in ids.values():
        written = _trimmed(values)
        if own := _by_species(written):
            if species is None:
                raise several_genomes(source)
            foreign = own[genes.other(species)]
            return {name: np.where(foreign, "", np.asarray(names, object)) for name, names in ids.items()}
    return ids


def _by_species(written: pa.Array) -> dict[str, np.ndarray] | None:
    """Which rows are of each species, if there are many of both: by a prefix, by Ensembl ids, or as TNF beside Tnf."""
    marks = {species: rf"(?i)^(({_GENOMES[species]})[_-]|{_ENSEMBL[species]}[GT]\d)" for species in genes.SPECIES}
    own = {"mouse": matches(written, marks["mouse"])}
    if own["mouse"].sum() >= _LEAST_OF_A_GENOME:
        own["human"] = matches(written, marks["human"])
        return own if own["human"].sum() >= _LEAST_OF_A_GENOME else None
    upper = pc.utf8_upper(written)
    capitals = pc.equal(written, upper).to_numpy(zero_copy_only=False)
    if min(capitals.mean(), 1 - capitals.mean()) < 0.2:
        return None
    twice = pc.is_in(upper.filter(~capitals).unique(), value_set=written.filter(capitals)).true_count
    return {"human": capitals, "mouse": ~capitals} if twice >= max(_LEAST_OF_A_GENOME, 0.1 * len(written)) else None


def refuse_other_species(ids: Mapping[str, Names], match: GeneMatch, source: str) -> None:
    """Other animals share enough symbols with ours to get a plausible, untested answer."""
    for values in ids.values():
        keys = pc.utf8_upper(pa.array(values, pa.string()))
        seen = None
        if (foreign := matches(keys, _OTHER_ENSEMBL) & ~matches(keys, "^ENSMUS[GT]")).mean() > 0.5:
            seen = "another species", keys.filter(foreign)
        elif (mhc := matches(keys, f"^({'|'.join(_OTHER_MHC)})")).sum() >= 3:
            prefix = keys.filter(mhc)[0].as_py().partition("-")[0]
            seen = _OTHER_MHC[f"{prefix}-"], keys.filter(mhc)
        elif (unknown := keys.filter(match.genes < 0)) and match.kind in ("symbols", ""):
            table = genes.resource("genes/other_species")
            hits = table.filter(pc.is_in(table["key"], value_set=unknown.cast(table["key"].type)))
            for animal, count in Counter(hits["species"].to_pylist()).most_common(1):
                if count >= max(20, 0.01 * match.found):
                    seen = animal, hits.filter(pc.equal(hits["species"], animal))["key"]
        if seen:
            raise BadExpression(
                f"{source}: the genes look like those of {seen[0]} ({listing(seen[1][:3].to_pylist())}). "
                "macstate knows human and mouse only. To score orthologues at your own risk, name the "
                "genes by human or mouse symbols and pass --species."
            )


def _species(human: GeneMatch, mouse: GeneMatch, written: pa.Array) -> str:
    only_human = int(((human.genes >= 0) & (mouse.genes < 0)).sum())
    only_mouse = int(((mouse.genes >= 0) & (human.genes < 0)).sum())
    if human.kind != mouse.kind:
        return "human" if human.found >= mouse.found else "mouse"
    if max(only_human, only_mouse) > 3 * min(only_human, only_mouse) + 3 or human.kind != "symbols":
        return "human" if only_human >= only_mouse else "mouse"
    return "mouse" if matches(written, "^[A-Z][a-z]").mean() > 0.5 else "human"


@dataclass(frozen=True)
class _Keys:
    """A column of upper-case ids that can key a cache: a folder's files all list the same genes."""

    digest: bytes
    array: pa.Array = field(compare=False)

    @classmethod
    def of(cls, array: pa.Array) -> "_Keys":
        digest = hashlib.sha256()
        for buffer in filter(None, array.buffers()):
            digest.update(buffer)
        return cls(digest.digest(), array)


@lru_cache(maxsize=64)
def _match_column(column: _Keys, species: str) -> GeneMatch:
    keys = column.array
    whole_numbers = matches(keys, r"^((GENE_?ID|ENTREZ|NCBI\w*)[:_])?\d+(\.0|_AT)?$")
    if whole_numbers.any() and whole_numbers.sum() > 0.5 * (~matches(keys, r"^(\w+:)?(|NA|NAN|NONE|-+)$")).sum():
        return GeneMatch(species, _entrez(keys, whole_numbers, species), kind=_KINDS["entrez"])
    found = np.full(len(keys), -1)
    share: dict[str, int] = {}
    if (coded := np.flatnonzero(matches(keys, r"ENS[A-Z]*\d{11}|[NX][MR]_\d"))).size:
        prefix = _ENSEMBL[species]
        for kind, pattern in {
            "ensembl": rf"{prefix}G\d{{11}}",
            "transcript": rf"{prefix}T\d{{11}}|[NX][MR]_\d+",
        }.items():
            extracted = pc.struct_field(pc.extract_regex(keys.take(coded), f"(?P<id>{pattern})"), "id")
            found[coded] = genes.look_up(extracted, species, kind)
            share[kind], coded = int((found[coded] >= 0).sum()), coded[found[coded] < 0]
    rest = np.flatnonzero((found < 0) & ~matches(keys, r"^ENS[A-Z]*\d+(\.\d+)?$") if share else found < 0)
    found[rest], repaired, ambiguous = _symbols(keys.take(rest), species)
    if len(unknown := rest[found[rest] < 0]) > len(keys) / 2:
        found[unknown] = _symbols_in_a_field(keys.take(unknown), species)
    share["symbol"] = int((found[rest] >= 0).sum())
    kind = _KINDS[max(share, key=share.__getitem__)] if any(share.values()) else ""
    return GeneMatch(species, found, "", kind, repaired, ambiguous)


def _symbols_in_a_field(keys: pa.Array, species: str) -> np.ndarray:
    """For ids such as 7124_TNF or MSTRG.7|TNF. The same field must be a symbol in many rows, each its own."""
    unknown = np.full(len(keys), -1)
    if len(distinct := keys.unique()) < _LEAST_OF_A_GENOME:
        return unknown

    def field(names: pa.Array, at: int) -> pa.Array:
        fields = pc.split_pattern_regex(
            pc.binary_join_element_wise(names, "|.|.|.", ""), _BETWEEN_FIELDS, max_splits=at + 1
        )
        return pc.list_element(fields, at)

    keys = pc.replace_substring_regex(keys, r"-\d{3}$", "")
    tried = pc.replace_substring_regex(
        distinct.take(np.arange(0, len(distinct), 1 + len(distinct) // 300)), r"-\d{3}$", ""
    )
    hits = genes.look_up(pa.concat_arrays([field(tried, at) for at in range(3)]), species, "symbol").reshape(3, -1)
    counts = [len(set(own) - {-1}) for own in hits.tolist()]
    if max(counts) < max(_LEAST_OF_A_GENOME / 2, 0.25 * len(tried)):
        return unknown
    return _symbols(field(keys, int(np.argmax(counts))), species)[0]


def _entrez(keys: pa.Array, whole_numbers: np.ndarray, species: str) -> np.ndarray:
    """Row numbers, lengths and counts hit many Entrez ids by chance; real ids nearly all hit, once."""
    digits = pc.replace_substring_regex(keys, r"^[A-Z_]+[:_]|(\.0|_AT)$", "")
    found = genes.look_up(digits, species, "entrez")
    numbers = pc.cast(digits.filter(whole_numbers), pa.float64()).to_numpy()
    counting = len(numbers) > 1 and (np.diff(numbers) == 1).mean() > 0.9
    repeating = len(pc.unique(numbers)) < 0.3 * len(numbers) or (numbers == 0).any()
    hits = (found >= 0).sum()
    # Full NCBI tables list many predicted genes that we lack, so a large number of hits counts too.
    plausible = hits > 0.7 * len(numbers) or len(pc.unique(found)) > 15_000
    return found if plausible and not counting and not repeating else np.full(len(keys), -1)


def _symbols(keys: pa.Array, species: str) -> tuple[np.ndarray, dict[str, str], list[str]]:
    found = genes.look_up(keys, species, "symbol")
    unknown = np.flatnonzero(found < 0)
    # Undo what programs add: a genome prefix, a second id, a description, R's dots, leading X and numbered repeats.
    bare = pc.replace_substring_regex(keys.take(unknown), rf"^({_ANY_GENOME})[_-]+|^GENE[:-]", "")
    bare = pc.replace_substring_regex(bare, r"(\||: | \(|__CHR).*", "")
    bare = pc.replace_substring_regex(bare, r"^X(\d)", r"\1")
    bare = pc.replace_substring_regex(bare, r"[._]([A-Z])", r"-\1")
    first = pc.replace_substring_regex(bare, r"\.\d{1,2}$", "")
    bare = pc.if_else(pc.is_in(first, value_set=keys), first, bare) if first != bare else bare
    found[unknown] = genes.look_up(pc.if_else(pc.equal(bare, keys.take(unknown)), None, bare), species, "symbol")

    # An old name that stands beside its gene's current name belongs to some other gene.
    current = pc.utf8_upper(genes.resource(f"genes/{species}")["symbol"].take(np.maximum(found, 0)))
    is_current = pc.equal(current, keys).to_numpy(zero_copy_only=False) & (found >= 0)
    is_current[unknown] = True
    found[~is_current & np.isin(found, found[is_current])] = -1

    repaired, ambiguous = {}, []
    unknown = np.flatnonzero(found < 0)
    dated = unknown[matches(keys.take(unknown), _DATE)]
    dated = dated if len(dated) <= _MOST_DATES else dated[:0]
    for row, key in zip(dated, keys.take(dated).to_pylist(), strict=True):
        options = set(genes.by_symbol(_symbols_of_date(key), species).tolist()) - {-1}
        if len(options) == 1:
            found[row] = options.pop()
            repaired[key] = genes.symbols(species)[found[row]]
        elif options:
            ambiguous.append(key)
    return found, repaired, list(dict.fromkeys(ambiguous))


def _symbols_of_date(text: str) -> list[str]:
    """The symbols that a spreadsheet turns into this date, however it then wrote the date."""
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    if word := re.search("|".join(_MONTHS), text):
        dates = [(_MONTHS[word[0]], numbers[0])]
    elif len(numbers) == 1 and 30_000 < numbers[0] < 60_000:
        day = datetime.date(1899, 12, 30) + datetime.timedelta(numbers[0])
        dates = [(day.month, day.day)]
    elif len(numbers) >= 3:
        dates = [(numbers[1], numbers[2])] if numbers[0] > 31 else [(numbers[0], numbers[1]), (numbers[1], numbers[0])]
    else:
        dates = []
    names = [f"{family}{day}" for month, day in dates for family in _MONTH_FAMILIES.get(month, ())]
    return [name for name in names if not re.fullmatch(r"SEP\d", name)]
