from tests.support import run_aac


def test_a_table_replaces_an_earlier_one_of_its_kind_and_no_other_file(tmp_path, no_java):
    (tmp_path / "ours.csv").write_text("file_name,caption_predicted\na.wav,a dog\nb.wav,rain\n")
    (tmp_path / "theirs.csv").write_text("file_name,caption_1\na.wav,a dog\nb.wav,a car\n")
    (notes := tmp_path / "notes.csv").write_text("file_name,remark\na.wav,too quiet\n")
    score = ["score", tmp_path / "ours.csv", tmp_path / "theirs.csv", "--per-clip"]
    for command in (score, ["caption", "RUN", "a.wav", "--out"]):
        status, _, errors = run_aac(*command, notes)
        assert status == 2 and "did not write" in errors and "too quiet" in notes.read_text()
    assert [run_aac(*score, tmp_path / "clips.csv")[0] for _ in range(2)] == [0, 0]
    assert not list(tmp_path.glob("*earlier*"))
    (tmp_path / "clips.csv").write_text(edited := "file_name,bleu_1\nanother.wav,1\n")
    assert "kept as clips.earlier1.csv" in run_aac(*score, tmp_path / "clips.csv")[2]
    assert (tmp_path / "clips.earlier1.csv").read_text() == edited
