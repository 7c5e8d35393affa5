"""From a grid of cells to a table: its header, its rows, and its texts and labels."""

from collections.abc import Iterable

from ppvae_jax.errors import UserError
from ppvae_jax.tables import columns, labels, layout, nested
from ppvae_jax.tables.columns import Column
from ppvae_jax.tables.grid import UNCALCULATED, Grid, folded, is_filled
from ppvae_jax.tables.table import Given, Reading, Table, mark_of

_REFUSALS = {"reject", "ignore"}  # A labelling tool's answers to a label that it has proposed.


def tables_of(grids: Iterable[Grid], reading: Reading, labelled: bool = True) -> list[Table]:
    """A flag holds for each grid in which it has a meaning, and is refused if there is none."""
    tables, unused = [], reading.given()
    for grid in grids:
        tables.append(Extraction(grid, reading).table(labelled))
        cut = grid.headed is not False
        meaningful = {
            "text_column": cut or reading.text_column == "1",
            "label_column": cut or reading.label_column == "none",
            "encoding": grid.encoding,
            "separator": mark_of(reading.separator) == grid.separator,
            "sheet": grid.sheet,
            "split": "split" in folded(grid.header),
        }
        unused = {field for field in unused if not meaningful.get(field, cut)}
    if unused:
        fix = ", or name what divides its lines with --separator"
        fix = fix if "label_column" in unused else ""
        names = " and ".join(table.name for table in tables)
        raise UserError(f"In {names}, {reading.spelled(unused)} finds nothing. Leave it out{fix}.")
    return tables


class Extraction:
    """One grid, read in two steps, so that its `columns` are known even if `table` needs a flag."""

    def __init__(self, grid: Grid, reading: Reading):
        layout.keep_body(grid, reading)
        self._grid, self._name, self._reading = grid, grid.name, reading
        # Plain lines have no columns to choose among.
        self.columns = [] if grid.headed is False else columns.columns_of(grid.rows, grid.header)

    def table(self, labelled: bool = True) -> Table:
        grid, name = self._grid, self._name
        text, glue = self._unpacked(self._text_column()) if self.columns else (Column([]), None)
        texts = self._cells(text, range(len(grid.rows)))
        if glue is not None:
            texts = [glue.join(nested.items_of(cell) or [cell]) for cell in texts]
        if not (at := [i for i, each in enumerate(texts) if each.strip()]):
            raise UserError(f"{name} has no texts in its column {text.name!r}.")
        grid.skipped["without a text"] = sum(map(is_filled, grid.rows)) - len(at)
        marks = self._label_columns(text, glue) if labelled and self.columns else []
        every, joiner = self._labels(at, text, marks)

        # Given rows keep their objects whole, and gain a column for each path that was read.
        given, names = dict[str, list[str]](), {}
        for column in [c for c in self.columns if not c.path or c in (text, *marks)] or [text]:
            typed = not column.path and column.heading and grid.header[column.place]
            names[column] = columns.free_name(given, str(typed or column.name))
            own = texts if column.path and column is text else map(column.cell, grid.rows)
            given[names[column]] = list(own)
        label_names = [names[column] for column in marks]
        return Table(
            name=name,
            texts=[" ".join(texts[i].split()) for i in at],
            labels=[each[0] if each else "" for each in every] if every else None,
            text_column=text.name if grid.header or len(self.columns) > 1 else None,
            label_column=marks[0].name if len(marks) == 1 else None,
            skipped=dict(+grid.skipped),
            all_labels=every or None,
            encoding=grid.encoding,
            separator=grid.separator or None,
            sheet=grid.sheet,
            warnings=tuple(grid.warnings),
            _given=Given(given, at, names[text], label_names, joiner, grid.types, grid.path),
        )

    def _named_labels(self) -> list[Column]:
        """One column, or several with commas between their names, or "none"."""
        wanted = self._reading.label_column or "none"
        is_one = self._reading.label_column and columns.called(self.columns, wanted)
        names = [wanted] if is_one else [x for x in wanted.split(",") if x.lower() != "none"]
        return [columns.named(self.columns, each, self._name) for each in names]

    def _text_column(self) -> Column:
        found, name, given = self.columns, self._name, self._named_labels()
        if self._reading.text_column:
            text = columns.named(found, self._reading.text_column, name)
        else:
            text = columns.text_column([c for c in found if c not in given] or found, name)
        if text in given:
            raise UserError(f"{text.name} has the texts of {name}, so it cannot be --label-column.")
        if not text.has_words:
            raise columns.unclear(found, f"texts, since {text.name!r} has none", name)
        return text

    def _unpacked(self, text: Column) -> tuple[Column, str | None]:
        """Lists of whole texts become rows. For other lists, also what joins each to one text."""
        grid = self._grid
        while text.holds_lists:
            keys = text.heading.casefold().split(".")[-2:] if text.path else [text.key]
            examples = columns.EXAMPLES_HEADINGS & {*keys} or (text.path and len(grid.rows) == 1)
            glue = None if examples else nested.glue_of(grid, text.place, text.path)
            if glue is not None:
                return text, glue
            if len(grid.rows) == 1:  # A document, whose other lists and objects are other tables.
                others = {c.place for c in self.columns if c.holds_objects} - {text.place}
                grid.rows = [["" if i in others else c for i, c in enumerate(grid.rows[0])]]
            nested.unpack(grid, text.place)
            self.columns = columns.columns_of(grid.rows, grid.header)
            text = columns.named(self.columns, text.name, grid.name)
        return text, None

    def _label_columns(self, text: Column, glue: str | None) -> list[Column]:
        if self._reading.label_column:
            return self._named_labels()
        # What stands beside a piece of a text is about that piece.
        found = [c for c in self.columns if glue is None or c.place != text.place]
        found = [c for c in found if not _is_answer(c)]
        if not (marks := columns.label_columns(found, text, self._name)) and len(self.columns) > 1:
            self._grid.warnings.append(
                f"No column of {self._name} was taken for labels. If one of "
                f"{columns.listed(self.columns)} has them, name it with --label-column."
            )
        return marks

    def _labels(
        self, at: list[int], text: Column, marks: list[Column]
    ) -> tuple[list[labels.Labels], str]:
        """Those of the rows `at`, and the mark between two in a cell."""
        grid, reading = self._grid, self._reading
        if len(marks) != 1:
            return labels.of_yes_or_no({c.name: self._cells(c, at) for c in marks}, grid.name), ""
        cells = self._cells(mark := marks[0], at)
        if grid.separator:
            layout.check_quotes(grid, text, mark)
        every, joiner = labels.of_cells(cells, reading, grid)
        if not every or (reading.label_column and not any(every)):
            raise columns.unclear(self.columns, f"labels, since {mark.name!r} has none", grid.name)
        for answer in (c for c in self.columns if _is_answer(c) and c is not mark):
            refused = [cell in _REFUSALS for cell in folded(self._cells(answer, at))]
            every = [() if no else each for each, no in zip(every, refused, strict=True)]
            if count := sum(refused):
                said = f"{count:,} row(s) have no label, as their {answer.name} is not accept."
                grid.warnings.append(said)
        return every, joiner

    def _cells(self, column: Column, at: Iterable[int]) -> list[str]:
        if UNCALCULATED in (cells := [column.cell(self._grid.rows[i]) for i in at]):
            raise UserError(
                f"The column {column.name!r} of {self._name} has formulas with no stored value. "
                "Open it in a spreadsheet program and save it, or name another with --text-column "
                "or --label-column."
            )
        return cells


def _is_answer(column: Column) -> bool:
    """Whether it is where a person has accepted or rejected each row's label."""
    return column.key == "answer" and column.values <= {"accept", *_REFUSALS}
