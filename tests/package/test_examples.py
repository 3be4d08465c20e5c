import doctest
import gzip
import itertools
import re
from pathlib import Path
from unittest import mock

import keras
import pytest
import tensorflow as tf

from examples import entities, ranking, segmentation
from tests.support.helpers import raises, refuses, to_lists
from tests.support.processes import ROOT, python

DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the public data sets are not here")

PERSON = "39, Private, 7, HS-grad, 9, Divorced, ?, Wife, White, Female, 0, 0, 41, Cuba, >50K.\n"
HEADER = "date,time_ms,user_id,user_active_degree,video_id,author_id,music_id,tag,tab,is_click\n"
VIEW = '20220425,10,7,full_active,5,8,9164210529,"39,68",1,1\n'
SENTENCES = '# text = x\n1\t"\tO\t-\t-\n2\t#\tO\n\n# text = y\n1\tnull\tO\t-\t-\n'


def score(label, *arguments):
    return float(re.search(rf"{label} ([\d.]+)", python(*arguments).stdout).group(1))


@pytest.mark.ci
def test_the_defaults_train_export_and_serve(tmp_path):
    folders = [tmp_path / "ranking", tmp_path / "segmentation"]
    assert score("AUC", "examples/ranking.py", "--export", folders[0]) > 0.78
    assert score("word F1", "examples/segmentation.py", "--export", folders[1]) > 75
    served = python("examples/serve.py", *folders).stdout
    chess, music, cars = map(int, re.findall(r"(\d+)%", served))
    assert chess > music > cars
    assert "-> the function returns a list of names" in served


@pytest.mark.long
@pytest.mark.parametrize("example", ["ranking", "segmentation", "entities"])
def test_the_examples_export_stock_ops_when_asked(tmp_path, example):
    words = [save(tmp_path, "words", "New B-LOC\nYork I-LOC\n\n" * 20)] * (example == "entities")
    options = ["--epochs", 1, "--export", tmp_path / "model", "--portable"]
    python(f"examples/{example}.py", *words, *options)
    assert b"TfOps" not in (tmp_path / "model" / "saved_model.pb").read_bytes()


def run_ranking(monkeypatch, capsys, *arguments):
    """The test AUC, from a run in this process."""
    monkeypatch.setattr("sys.argv", ["ranking.py", *map(str, arguments)])
    ranking.main()
    return float(re.search(r"AUC ([\d.]+)", capsys.readouterr().out).group(1))


@pytest.mark.ci
def test_keyed_tables_learn_a_log_in_one_pass(tmp_path, monkeypatch, capsys):
    views = (
        f"2022042{5 + i // 2000},{i},{i},day_new,{i % 40},8,9,,1,{i % 2}\n" for i in range(8000)
    )
    path = save(tmp_path, "log.csv", HEADER + "".join(views))
    with mock.patch.object(keras.Model, "fit", autospec=True, side_effect=keras.Model.fit) as fit:
        options = ["--keyed", "--rows-per-id", 0.5, "--min-rows", 50, "--min-count", 2]
        assert run_ranking(monkeypatch, capsys, "--kuairand", path, *options) > 0.99
    assert (fit.call_args.kwargs["epochs"], fit.call_args.kwargs["shuffle"]) == (1, False)
    (bags,) = (x for x in fit.call_args.args[0].layers if hasattr(x, "tables"))
    users, videos = (bags.tables[f"deep_{x}_id"].stats() for x in ("user", "video"))
    assert (users["capacity"], videos["capacity"], videos["size"]) == (2000, 50, 40)
    assert users["size"] < 200  # Each user occurs once, but counts may err upwards.


@pytest.mark.long
@pytest.mark.parametrize(
    "options", [["--tables", "int8", "--portable"], ["--tables", "bfloat16"]], ids=" ".join
)
def test_keyed_fields_and_crosses_are_exported(options, tmp_path, monkeypatch, capsys):
    assert run_ranking(monkeypatch, capsys, "--keyed", "--export", tmp_path, *options) > 0.78
    assert (b"TfOps" in (tmp_path / "saved_model.pb").read_bytes()) != ("--portable" in options)
    request = {"history": ["chess|chess|music"] * 3, "topic": ["chess", "cars", "unheard of"]}
    request |= {"device": ["phone"] * 3, "format": ["video"] * 3}
    request = {name: tf.strings.split(x, "|") for name, x in request.items()}
    exported = tf.saved_model.load(tmp_path)
    chess, cars, unknown = exported.serve(request)[:, 0]
    assert chess > cars
    assert 0 < unknown < 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rows-per-id 0", "must be a number above 0"),
        ("--rows-per-id nan", "must be a number above 0"),
        ("--keyed --min-count 0", "must be 1 or more"),
        ("--min-count 2", "needs --keyed"),
    ],
)
def test_ranking_refuses_sizes_that_mean_nothing(flags, message, monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run_ranking(monkeypatch, capsys, *flags.split())
    assert message in capsys.readouterr().err


@pytest.mark.long
def test_the_keyed_benchmarks_agree_with_their_peers_and_evict():
    names = ["keyed-train-evicting", "keyed-hostile-train-splitmix", "keyed-small"]
    table = python("-m", "benchmarks", "--brief", *names).stdout
    assert all(f"| {x}" in table for x in ("known rows", "random keys", "Keras"))


@pytest.mark.long
def test_the_serving_benchmark_compares_equal_results():
    table = python("-m", "benchmarks.serving", "--rounds", 1, "--seconds", 0.02).stdout
    assert [table.count(f"| {x} |") for x in ("tf_ops", "TensorFlow", "ONNX Runtime")] == [4, 4, 3]


@pytest.mark.ci
def test_the_brief_benchmark_runs_without_the_peers():
    table = python("-m", "benchmarks", "--brief", "cross-ints", "greedy").stdout
    assert re.search(r"cross-ints .*\d.*TensorFlow: .*\n\| greedy +\| [\d.]+ +\| +\|", table)


@pytest.mark.long
@needs_data
def test_accuracy_on_adult():
    files = [DATA / "uci-adult" / f"adult.{part}.gz" for part in ("data", "test")]
    assert score("Test accuracy", "examples/ranking.py", "--adult", *files) >= 0.85


@pytest.mark.long
@needs_data
def test_auc_on_movietweetings():
    files = [DATA / "movietweetings-100k" / f"{part}.dat.gz" for part in ("ratings", "movies")]
    assert score("AUC", "examples/ranking.py", "--movietweetings", *files) >= 0.75


@pytest.mark.long
@needs_data
def test_keys_beat_hashing_on_kuairand(monkeypatch, capsys):
    flags = ["--kuairand", DATA / "kuairand-pure" / "impressions.csv.gz", "--rows-per-id", 1]
    keyed, hashed = (run_ranking(monkeypatch, capsys, *flags, *x) for x in (["--keyed"], []))
    assert keyed > max(0.722, hashed + 0.005)  # Seeds move either score by about 0.004.


@pytest.mark.long
@needs_data
def test_word_f1_on_chinese():
    folder = DATA / "uner-chinese-gsdsimp"
    files = [folder / f"zh_gsdsimp-ud-{part}.iob2.gz" for part in ("train", "test")]
    assert score("word F1", "examples/segmentation.py", *files) >= 90


@pytest.mark.long
@needs_data
def test_span_f1_on_english(tmp_path):
    folder = DATA / "uner-english-ewt"
    files = [folder / f"en_ewt-ud-{part}.iob2.gz" for part in ("train.2022-12-02", "test")]
    output = python("examples/entities.py", *files, "--export", tmp_path).stdout
    softmax, crf = map(float, re.findall(r"span F1 ([\d.]+)", output))
    assert crf > max(softmax, 63.6)
    assert re.search("With a CRF: .* illegal tag sequences 0\n", output)
    assert re.search(rf"By evaluate: .* F1 {crf:.2f}\n", output)

    exported, rows = tf.saved_model.load(tmp_path), [x for x, _ in entities.read(files[1])]
    alone = [exported.serve(tf.constant([row])) for row in rows]
    together = exported.serve(tf.ragged.constant(rows).to_tensor(""))
    expected = [tf.concat(list(part), 0) for part in zip(*alone, strict=True)]
    assert to_lists(together[:3]) == to_lists(expected[:3])
    assert together.probabilities.values.numpy() == pytest.approx(
        expected[3].values.numpy(), abs=1e-4
    )


@pytest.mark.parametrize(
    "encoder",
    [pytest.param("bilstm", marks=pytest.mark.ci), pytest.param("cnn", marks=pytest.mark.long)],
)
def test_entities_are_learnt_and_exported(tmp_path, encoder):
    (tmp_path / "words").write_text(
        "I O\nsaw O\nNew B-LOC\nYork I-LOC\n\nÅsa B-PER\nleft O\n\n" * 600
    )
    options = ["--sentence", "I saw New York", "--export", tmp_path / "model", "--encoder", encoder]
    output = python("examples/entities.py", tmp_path / "words", "--epochs", 2, *options).stdout
    assert "With a CRF: test span F1 100.00, illegal tag sequences 0" in output
    assert re.search(r"PER +100.00 +100.00 +100.00 +60\n", output)
    assert re.search(r"New York: LOC, (9\d|100)%", output)
    words = tf.constant([["I", "saw", "New", "York"], ["Åsa", "left", "", ""], [""] * 4])
    exported = tf.saved_model.load(tmp_path / "model")
    *spans, chances = exported.serve(words)
    assert to_lists(spans) == [[[2], [0], []], [[4], [1], []], [[b"LOC"], [b"PER"], []]]
    assert (chances > 0.9).to_list() == [[True], [True], []]


WAYS_TO_SAVE = {
    "as it is": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
    "old mac": lambda text: text.replace("\n", "\r"),
    "no last line end": lambda text: text.rstrip("\n"),
    "blank lines": lambda text: "\n" + text.replace("\n\n", "\n\n \n\n") + "\n \n\n",
    "marked, then blank": lambda text: "\ufeff\n" + text,
    "trailing spaces": lambda text: text.replace("\n", " \n"),
}


def save(folder, name, text):
    path = folder / name
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(text.encode()))
    return str(path)


@pytest.fixture(params=itertools.product(WAYS_TO_SAVE, ["", ".gz"]), ids="".join)
def saved(request, tmp_path):
    way, suffix = request.param
    return lambda name, text: save(tmp_path, name + suffix, WAYS_TO_SAVE[way](text))


def test_the_readers_take_files_as_people_save_them(saved):
    person = ranking.adult(saved("a", PERSON), saved("b", "|1x3 Cross validator\n" + PERSON))
    for table in (person.train, person.test):
        assert table[["age", "job", "label"]].values.tolist() == [["35", "?", True]]
    ratings = saved("ratings", "1::007::8::2\n2::008::7::1\n")
    movies = ranking.movietweetings(
        ratings, saved("movies", "007::A (1999)::B|C\n008::D (2000)::\n")
    )
    assert movies.train.values.tolist() == [["2", "008", "", "2000", False]]
    assert movies.test.values.tolist() == [["1", "007", "B|C", "1999", True]]
    assert segmentation.universal_ner(saved("words", SENTENCES)) == [['"', "#"], ["null"]]
    assert entities.read(saved("words", SENTENCES)) == [(['"', "#"], ["O", "O"]), (["null"], ["O"])]
    conll = "-DOCSTART- -X- O\n\n# SYM O\nNew NNP I-LOC\nYork NNP I-LOC\n \n1\tO"
    assert entities.read(saved("conll", conll)) == [
        (["#", "New", "York"], ["O", "B-LOC", "I-LOC"]),
        (["1"], ["O"]),
    ]


def test_kuairand_is_sorted_by_time_and_split_by_day(saved):
    days = ["20220427,100,4", "20220425,9,1", "20220426,20,3"]
    others = "".join(f"{x},UNKNOWN,5,8,9,,0,0\n" for x in days)
    task = ranking.kuairand(saved("log", HEADER + VIEW + others))
    assert task.train[["user_id", "tag", "label"]].values.tolist() == [
        ["1", "", False],
        ["7", "39|68", True],
    ]
    assert task.test["user_id"].tolist() == ["3", "4"]
    assert len(task.train.columns.drop("label")) == 7


def adult(path):
    return ranking.adult(path, path)


def with_ratings(path):
    return ranking.movietweetings(save(Path(path).parent, "ratings", "1::007::8::2\n"), path)


def with_movies(path):
    return ranking.movietweetings(path, save(Path(path).parent, "movies", "007::A (1999)::B\n"))


def test_a_spreadsheet_may_add_empty_cells(tmp_path):
    padded = save(tmp_path, "padded", PERSON.replace("\n", ",\n") + "," * 15 + "\n")
    assert adult(padded).train.equals(adult(save(tmp_path, "plain", PERSON)).train)


def test_the_join_says_what_does_not_fit(tmp_path, capsys):
    ratings = save(tmp_path, "ratings", "1::007::8::1\n2::108::7::2\n3::007::9::3\n")

    def genres(text):
        task = ranking.movietweetings(ratings, save(tmp_path, "movies", text))
        return [*task.train["genres"], *task.test["genres"]], capsys.readouterr().out

    whole = "007::A (1999)::B\n108::C (2000)::D\n"
    assert genres(whole) == (["B", "D", "B"], "")
    found, said = genres(whole.lstrip("0"))
    assert found == ["", "D", ""]
    assert re.fullmatch("2 of 3 ratings found no movie in .* for '007'.*\n", said)
    found, said = genres(whole + "108::C (2000)::E\n")
    assert found == ["B", "D", "B"]
    assert re.fullmatch("1 of 3 records in .* repeat a movie.* for '108'.\n", said)


@pytest.mark.filterwarnings("ignore::pandas.errors.ParserWarning")
@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (adult, "", "there are no records"),
        (adult, PERSON.replace(",", ";"), 'expected 15 fields with "," between them'),
        (adult, PERSON + "about " + PERSON, "record 2: age must be a whole number, but is 'about"),
        (adult, "0, " + PERSON, "record 1: income must be <=50K or >50K, but is 'Cuba'"),
        (adult, PERSON.replace(">50K.", "1"), "income must be <=50K or >50K, but is '1'"),
        (adult, PERSON.replace("Wife", '"Wife') * 2, "record 1: a field goes on past its line"),
        (with_movies, "user::movie::rating::time\n", "rating must be a whole number"),
        (with_movies, "1,007,8,2\n", 'expected 4 fields with "::" between them'),
        (with_ratings, "", "there are no records"),
        (with_ratings, "007,A (1999),B\n", 'expected 3 fields with "::" between them'),
        (with_ratings, "7::A (1999)::B\n", "lists none of the movies in"),
        (ranking.kuairand, "", "No columns to parse"),
        (ranking.kuairand, HEADER, "there are no records"),
        (ranking.kuairand, HEADER + VIEW, "needs a day to train on and two to test on"),
        (ranking.kuairand, HEADER.replace(",", ";") + VIEW, 'name the columns, with "," between'),
        (ranking.kuairand, HEADER.replace("tag", "tags") + VIEW, "lacks tag"),
        (ranking.kuairand, HEADER + VIEW.replace('"', ""), "Expected 10 fields in line 2, saw 11"),
        (ranking.kuairand, HEADER + VIEW[:-3], "a record lacks fields"),
        (ranking.kuairand, HEADER + VIEW.replace("39,", "39."), "record 1: tag must be whole"),
        (ranking.kuairand, HEADER + VIEW.replace("9164210529", "9.16E+09"), "music_id must be a"),
        (segmentation.universal_ner, "", "found no words"),
        (segmentation.universal_ner, SENTENCES + "plain text\n", "but found ['plain text', '']"),
        (entities.read, "", "found no words"),
        (entities.read, "New B-LOC\nYork E-LOC\n", ":2: expected a word and a BIO tag, found ['Y"),
        (entities.read, "1\ta\tO\n\n2\tb\tO\n", ":3: expected word 1 of a sentence"),
        (entities.read, "1\ta\tO\n1\tb\tO\n", ":2: expected word 2 of a sentence"),
    ],
)
def test_the_readers_refuse_other_files_with_the_cause(read, text, message, tmp_path):
    with raises(SystemExit, message):
        read(save(tmp_path, "file", text))


@pytest.mark.parametrize("read", [adult, with_movies, segmentation.universal_ner, entities.read])
def test_the_readers_refuse_other_encodings(read, tmp_path):
    (tmp_path / "file").write_text(PERSON, "utf-16")
    with raises(UnicodeDecodeError, "'utf-8' codec can't decode"):
        read(str(tmp_path / "file"))


def test_word_f1_counts_exact_spans():
    assert segmentation.word_f1([["ab", "c"], ["d"]], [["a", "b", "c"], ["d"]]) == 400 / 7


def test_a_segmenter_with_nan_weights_raises():
    tagger, segmenter = segmentation.build_models()
    tagger.encoder.weights[-1].assign([float("nan")] * 4)
    with refuses("labels[0, 0] = -1"):
        segmenter(tf.constant(["itis"]))


@needs_data
@pytest.mark.long
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_guide_to_recommenders_on_movietweetings(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (DATA / "movietweetings-100k").glob("*.dat.gz"):
        Path(path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    page = (ROOT / "docs/recommenders.md").read_text().replace("_seed(0)", f"_seed({seed})")
    (reader,), (_, *blocks) = (
        re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("python", "pycon")
    )
    steps = [x.source for x in doctest.DocTestParser().get_examples("\n".join(blocks))]
    exec("".join([reader, *steps]), names := {})
    scores = {name: names[name] for name in ("before", "copied", "after")}
    for name, rows in [("tuesday", names["tuesday"]), ("both", names["log"][:80_000])]:
        cold = names["build"](names["users"], names["movies"])
        cold.fit(*names["examples"](rows), batch_size=256, verbose=0)
        scores[name] = names["auc"](cold)
    print(scores)
    assert scores["copied"] == pytest.approx(scores["before"], abs=0.01)
    assert scores["after"] > max(0.755, scores["tuesday"] + 0.03, scores["both"] - 0.01)
