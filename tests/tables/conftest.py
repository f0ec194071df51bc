import pytest

from plainfeat.tables.table import Table


@pytest.fixture
def saved(tmp_path):
    """Opens text or bytes as if it were a file."""

    def open_saved(content, name="orders.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Table.open(path, "orders", **options)

    return open_saved


@pytest.fixture
def cells(saved):
    """Opens a file whose column "x" holds these cells."""

    def open_cells(values, separator=",", **options):
        lines = [f"row{separator}x", *(f'{row}{separator}"{value}"' for row, value in enumerate(values))]
        return saved("\n".join(lines) + "\n", **options)

    return open_cells
