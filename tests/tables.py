"""Ways to save a table and to read it back."""

import csv
import io

import hypothesis
import openpyxl
import pyarrow
import pyarrow.parquet

from ppvae_jax import read_table

seeded = hypothesis.settings(derandomize=True, database=None, deadline=None, max_examples=60)


def read(folder, name, content, **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(folder / name, **options)


def pairs(table):
    return list(zip(table.texts, table.labels, strict=True))


def delimited(rows, separator=",", **options):
    csv.writer(out := io.StringIO(), delimiter=separator, **options).writerows(rows)
    return out.getvalue()


def workbook(*sheets, merge=(), formulas=False):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet("abc"[number])
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.rows for cell in row if cell.data_type == "f"):
            cell.data_type = "f" if formulas else "s"
        for area in merge:
            sheet.merge_cells(area)
    book.save(out)
    return out.getvalue()


def parquet(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), out := io.BytesIO())
    return out.getvalue()
