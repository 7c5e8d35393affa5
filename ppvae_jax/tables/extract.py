"""From a grid of cells to a table: its header, its rows, and its texts and labels."""

import collections

from ppvae_jax.errors import UserError
from ppvae_jax.tables import columns, delimited, labels, nested
from ppvae_jax.tables.columns import Column
from ppvae_jax.tables.grid import UNCALCULATED, Grid, Rows, cell_at, folded, is_filled, value_of
from ppvae_jax.tables.header import find_header
from ppvae_jax.tables.records import HELD_OUT
from ppvae_jax.tables.table import Given, Reading, Table, mark_of

_REFUSALS = {"reject", "ignore"}  # A labelling tool's answers to a label that it has proposed.


class Extraction:
    """One grid, read step by step. `table` takes the steps that may need a flag."""

    def __init__(self, grid: Grid, name: str, reading: Reading):
        self._grid, self._name = grid, name
        self._skipped, self._warnings = collections.Counter(dict(grid.skipped)), [*grid.warnings]
        self._header, self._rows = self._header_and_rows(reading)
        lines = grid.header is False  # Only texts, and so no column but the first.
        meaningful = {
            "text_column": not lines or reading.text_column == "1",
            "label_column": not lines or reading.label_column == "none",
            "encoding": grid.encoding,
            "separator": mark_of(reading.separator) == grid.separator,
            "sheet": grid.sheet,
            "split": "split" in folded(self._header),
        }
        # The flags that mean nothing for this file.
        self.unused = {field for field in reading.given() if not meaningful.get(field, not lines)}
        self._reading = reading._replace(**dict.fromkeys(self.unused))
        if meaningful["split"]:
            self._keep_split(folded(self._header).index("split"))
        self.columns = columns.columns_of(self._header, self._rows)
        if lines:
            self.columns = [Column(0, "", [])]

    def table(self, labelled: bool = True, path: str | None = None) -> Table:
        grid, name = self._grid, self._name
        text, glue = self._text_column()
        texts = self._cells(self._rows, text)
        if glue is not None:
            texts = [glue.join(nested.listed(cell) or [cell]) for cell in texts]
        if not (at := [i for i, each in enumerate(texts) if each.strip()]):
            raise UserError(f"{name} has no texts in its column {text.name!r}.")
        self._skipped["without a text"] = sum(map(is_filled, self._rows)) - len(at)
        marks = self._label_columns(text, glue) if labelled else []
        every, joiner = self._labels([self._rows[i] for i in at], text, marks)

        # Given rows keep their objects whole, and gain a column for each path that was read.
        given, names = dict[str, list[str]](), {}
        for column in (c for c in self.columns if not c.path or c is text or c in marks):
            typed = not column.path and column.heading and cell_at(self._header, column.place)
            names[column] = columns.free_name(given, str(typed or column.name))
            own = texts if column.path and column is text else map(column.cell, self._rows)
            given[names[column]] = list(own)
        return Table(
            name=name,
            texts=[" ".join(texts[i].split()) for i in at],
            labels=[each[0] if each else "" for each in every] if every else None,
            text_column=text.name if self._header or len(self.columns) > 1 else None,
            label_column=marks[0].name if len(marks) == 1 else None,
            skipped=dict(+self._skipped),
            all_labels=every,
            encoding=grid.encoding,
            separator=grid.separator or None,
            sheet=grid.sheet,
            warnings=tuple(self._warnings),
            _given=Given(
                given, at, names[text], [names[c] for c in marks], joiner, grid.types, path
            ),
        )

    def _header_and_rows(self, reading: Reading) -> tuple[list[str], Rows]:
        grid, name = self._grid, self._name
        header, rows = [], list(filter(is_filled, grid.rows))
        self._skipped["empty"] = len(grid.rows) - len(rows)
        if grid.header:
            header, *rows = grid.rows
        elif rows and grid.header is None:
            top, titles = find_header(rows, reading, name)
            if top is not None:
                # Where files were joined, each brought its header, and maybe its byte-order mark.
                copies = (header := rows[top]), ["\N{BYTE ORDER MARK}" + header[0], *header[1:]]
                count, rows = len(rows), [row for row in rows[titles:] if row not in copies]
                self._skipped["above the header"] = titles
                self._skipped["that repeat the header"] = count - titles - len(rows) - 1
        if not rows:
            raise UserError(f"{name} has no texts.")
        if grid.separator:
            header = delimited.with_row_names(header, rows)
            if count := delimited.rejoin(header, rows, grid.separator, name):
                self._warnings.append(
                    f"{count:,} row(s) of {name} have an extra {grid.separator!r}, which is read "
                    "as a part of the text. If it begins another column, give that a heading."
                )
        return header, rows

    def _keep_split(self, place: int) -> None:
        name, wanted = self._name, self._reading.split
        cells = [cell_at(row, place).strip() for row in self._rows]
        known = ", ".join(dict.fromkeys(filter(None, cells)))
        if wanted:
            asked = set(folded([wanted] if wanted in cells else wanted.split(",")))
            if unknown := asked - set(folded(cells)):
                raise UserError(f"{name} has no split {min(unknown)!r}. --split takes: {known}.")
            self._rows = [r for r in self._rows if cell_at(r, place).strip().casefold() in asked]
            self._skipped["in other splits"] = len(cells) - len(self._rows)
        elif held_out := ", ".join(filter(HELD_OUT.fullmatch, dict.fromkeys(cells))):
            self._warnings.append(
                f"All splits of {name} are read, so a model would learn from {held_out} too. "
                f"Choose among {known} with --split."
            )

    def _named_labels(self) -> list[Column]:
        wanted = self._reading.label_column
        return columns.all_named(self.columns, wanted, self._name) if wanted else []

    def _text_column(self) -> tuple[Column, str | None]:
        """Also what joins each of its lists to one text. Lists of whole texts become rows."""
        found, name, given = self.columns, self._name, self._named_labels()
        if self._reading.text_column:
            text = columns.named(found, self._reading.text_column, name)
        elif len(found) == 1 and not found[0].heading:
            text = found[0]
        else:
            text = columns.text_column([c for c in found if c not in given] or found, name)
        if text in given:
            raise UserError(f"{text.name} has the texts of {name}, so it cannot be --label-column.")
        if not text.has_words:
            raise columns.unclear(found, f"texts, since {text.name!r} has none", name)
        while text.holds_lists:
            values = (value_of(cell_at(row, text.place)) for row in columns.sample_of(self._rows))
            lists = [nested.listed(nested.follow(value, text.path)) or [] for value in values]
            keys = text.heading.casefold().split(".")[-1 - bool(text.path) :]
            examples = columns.EXAMPLES_HEADINGS & {*keys} or (text.path and len(self._rows) == 1)
            if not examples and (glue := nested.glue_of(lists)) is not None:
                return text, glue
            if len(self._rows) == 1:  # A document, whose other lists and objects are other tables.
                others = {c.place for c in self.columns if c.holds_objects} - {text.place}
                self._rows = [["" if i in others else c for i, c in enumerate(self._rows[0])]]
            self._header, self._rows = nested.unpack(self._header, self._rows, text.place, name)
            self.columns = columns.columns_of(self._header, self._rows)
            text = columns.named(self.columns, text.name, name)
        return text, None

    def _label_columns(self, text: Column, glue: str | None) -> list[Column]:
        if self._reading.label_column:
            return self._named_labels()
        # What stands beside a piece of a text is about that piece.
        found = [c for c in self.columns if glue is None or c.place != text.place]
        found = [c for c in found if c not in self._answers()]
        if not (marks := columns.label_columns(found, text, self._name)) and len(self.columns) > 1:
            self._warnings.append(
                f"No column of {self._name} was taken for labels. If one of "
                f"{columns.listed(self.columns)} has them, name it with --label-column."
            )
        return marks

    def _answers(self) -> list[Column]:
        """The column, if any, in which a person has accepted or rejected each row's label."""
        return [c for c in self.columns if c.key == "answer" and c.values <= {"accept", *_REFUSALS}]

    def _labels(
        self, rows: Rows, text: Column, marks: list[Column]
    ) -> tuple[list[labels.Labels] | None, str]:
        """Each row's, and the mark between two in a cell."""
        grid, name, reading = self._grid, self._name, self._reading
        if len(marks) != 1:
            ticks = {column.name: self._cells(rows, column) for column in marks}
            return labels.of_yes_or_no(ticks, name) or None, ""
        cells = self._cells(rows, mark := marks[0])
        if grid.separator:
            delimited.check_quotes(rows, text, mark, grid.separator, name)
        every, joiner = labels.of_cells(cells, reading, bool(grid.header), self._warnings)
        if not every or (reading.label_column and not any(every)):
            raise columns.unclear(self.columns, f"labels, since {mark.name!r} has none", name)
        for answer in set(self._answers()) - {mark}:
            refused = [cell in _REFUSALS for cell in folded(map(answer.cell, rows))]
            every = [() if no else each for each, no in zip(every, refused, strict=True)]
            said = f"{sum(refused):,} row(s) have no label, as their {answer.name} is not accept."
            self._warnings += [said] * any(refused)
        return every, joiner

    def _cells(self, rows: Rows, column: Column) -> list[str]:
        if UNCALCULATED in (cells := list(map(column.cell, rows))):
            raise UserError(
                f"The column {column.name!r} of {self._name} has formulas with no stored value. "
                "Open it in a spreadsheet program and save it, or name another with --text-column "
                "or --label-column."
            )
        return cells
