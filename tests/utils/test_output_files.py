import pytest

from mil.exceptions import InputError
from mil.utils.output_files import check_replaceable, is_own_output, remove_own_outputs, write_output


def write(path, text, **options):
    with write_output(path, **options) as temporary_path:
        temporary_path.write_text(text)


def test_own_output_is_replaced_and_removed(tmp_path):
    path = tmp_path / "table.csv"
    write(path, "first")
    write(path, "second")
    assert path.read_text() == "second"
    remove_own_outputs([path])
    assert not path.exists()


@pytest.mark.parametrize("was_own_output", [False, True])
def test_user_content_is_kept(tmp_path, was_own_output):
    path = tmp_path / "table.csv"
    if was_own_output:
        write(path, "generated")
    path.write_text("edited")
    with pytest.raises(InputError, match=r"table\.csv.*overwrite"):
        write(path, "generated")
    remove_own_outputs([path])
    assert path.read_text() == "edited"
    write(path, "generated", overwrite=True)
    assert path.read_text() == "generated"


def test_renamed_output_belongs_to_user(tmp_path):
    write(tmp_path / "a.csv", "generated")
    with pytest.raises(InputError, match=r"b\.csv"):
        check_replaceable([tmp_path / "new.csv", (tmp_path / "a.csv").rename(tmp_path / "b.csv")])


def test_manifest_in_parent_leaves_only_outputs_in_directory(tmp_path):
    path = tmp_path / "maps" / "slide.png"
    path.parent.mkdir()
    write(path, "generated", manifest_in_parent=True)
    assert list(path.parent.iterdir()) == [path]
    assert is_own_output(path)
