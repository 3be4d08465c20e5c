"""A wide-and-deep ranking model on crosses, unique and embedding bags, under plain `fit`."""

import argparse
import math
from dataclasses import dataclass

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import tf_ops
from tf_ops.layers import FeatureCross, GroupedEmbeddingBag, Unique

WIDTH = 8
WHOLE = ("[0-9]+", "a whole number")


@dataclass
class Task:
    """Tables with a boolean "label" and fields of text, where "|" separates several values."""

    train: pd.DataFrame
    test: pd.DataFrame
    crosses: list[tuple[str, str]]
    shuffle: bool = True


def click_log(size: int = 40_000) -> Task:
    """Generates people who mostly click on topics that they have read, and on video on phones."""
    rng = np.random.default_rng(0)
    topics = np.array(["art", "cars", "chess", "food", "music", "science", "sport", "travel"])
    history = [rng.choice(rng.choice(topics, 2), rng.integers(1, 9)) for _ in range(size)]
    log = pd.DataFrame({"history": map("|".join, history), "topic": rng.choice(topics, size)})
    log["device"] = rng.choice(["phone", "desktop"], size)
    log["format"] = rng.choice(["video", "article"], size)
    interest = np.array([np.mean(read == t) for read, t in zip(history, log["topic"], strict=True)])
    suits = (log["device"] == "phone") == (log["format"] == "video")
    log["label"] = 5 * interest + suits - 2.5 + rng.logistic(size=size) > 0
    cut = size * 4 // 5
    return Task(log[:cut], log[cut:], [("history", "topic"), ("device", "format")])


def adult(train_path: str, test_path: str) -> Task:
    """UCI Adult: does a person earn more than $50,000?"""
    names = ["age", "work", "sampling_weight", "education", "school_years", "marital", "job"]
    names += ["family", "race", "sex", "gain", "loss", "hours", "country", "income"]

    def read(path: str) -> pd.DataFrame:
        options = {"skipinitialspace": True, "comment": "|", "dtype": str, "index_col": False}
        people = complete_records(pd.read_csv(path, names=names, **options), path, ",")
        check_values(
            people, path, age=WHOLE, hours=WHOLE, income=(r"(<=|>)50K\.?", "<=50K or >50K")
        )
        people["label"] = people.pop("income").str.startswith(">")
        for field in ("age", "hours"):
            people[field] = (people[field].astype(int) // 5 * 5).astype(str)
        return people.drop(columns=["sampling_weight", "school_years"])

    crosses = [("education", "job"), ("age", "marital"), ("hours", "job")]
    return Task(read(train_path), read(test_path), crosses)


def movietweetings(ratings_path: str, movies_path: str) -> Task:
    """MovieTweetings: is a rating 8 or more? The last fifth by time is the test set."""
    options: dict = {"sep": "::", "engine": "python", "dtype": str, "encoding": "utf-8-sig"}
    options["index_col"] = False  # Otherwise one field too many would shift all the others.
    ratings = pd.read_csv(ratings_path, names=["user", "movie", "rating", "time"], **options)
    movies = pd.read_csv(movies_path, names=["movie", "title", "genres"], **options)
    ratings = complete_records(ratings, ratings_path, "::")
    check_values(ratings, ratings_path, rating=WHOLE, time=WHOLE)
    ratings = ratings.astype({"rating": int, "time": int})
    movies = complete_records(movies.fillna({"genres": ""}), movies_path, "::")
    table = with_movies(ratings, movies, ratings_path, movies_path)
    table = table.sort_values("time", kind="stable")
    table["label"] = table["rating"] >= 8
    table["year"] = table["title"].str.extract(r"\((\d{4})\)")
    table = table[["user", "movie", "genres", "year", "label"]].fillna("")
    cut = len(table) * 4 // 5
    return Task(table[:cut], table[cut:], [("genres", "year")])


def kuairand(path: str) -> Task:
    """KuaiRand-Pure: is a video clicked? Training goes by time, and the last two days test it."""
    numbers = ["user_id", "video_id", "author_id", "music_id", "tab"]
    fields = [*numbers, "user_active_degree", "tag"]
    log = named_columns(path, ["date", "time_ms", *fields, "is_click"])
    log = complete_records(log.dropna(how="all").fillna({"tag": ""}), path, ",")
    check_values(
        log,
        path,
        date=("[0-9]{4}(0[1-9]|1[0-2])[0-3][0-9]", "a day such as 20220425"),
        is_click=("[01]", "0 or 1"),
        user_active_degree=("[0-9A-Za-z_]+", "a name such as high_active"),
        tag=("([0-9]+( *, *[0-9]+)*)?", 'whole numbers with "," between them, or nothing'),
        **dict.fromkeys(["time_ms", *numbers], WHOLE),
    )
    days = sorted(log["date"].unique())
    if len(days) < 3:
        raise SystemExit(f"{path}: needs a day to train on and two to test on, but has only {days}")
    log = log.astype({"time_ms": int}).sort_values("time_ms", kind="stable")
    log["tag"] = log["tag"].str.replace(" *, *", "|", regex=True)
    table, is_test = log[fields].assign(label=log["is_click"] == "1"), log["date"].isin(days[-2:])
    return Task(table[~is_test], table[is_test], [], shuffle=False)


def named_columns(path: str, columns: list[str]) -> pd.DataFrame:
    """These columns of a CSV file with a header, as text."""
    # Told of the header, pandas would let a first record with too many fields pass.
    options: dict = {"header": None, "dtype": str, "skipinitialspace": True}
    try:
        header = pd.read_csv(path, nrows=1, **options).iloc[0].fillna("").tolist()
        names = [name.strip().lower() for name in header]
        if missing := [name for name in columns if name not in names]:
            raise SystemExit(
                f'{path}: the first line must name the columns, with "," between them, but '
                f"{header} lacks {', '.join(missing)}"
            )
        records = pd.read_csv(path, **options)[1:].reset_index(drop=True)
    except (pd.errors.EmptyDataError, pd.errors.ParserError) as error:
        raise SystemExit(f"{path}: {error}".strip()) from None
    return pd.DataFrame({name: records[names.index(name)] for name in columns})


def with_movies(
    ratings: pd.DataFrame, movies: pd.DataFrame, ratings_path: str, movies_path: str
) -> pd.DataFrame:
    """Each rating once, beside its movie. Says where the files do not fit each other."""
    lost = ratings["movie"][~ratings["movie"].isin(movies["movie"])]
    if len(lost) == len(ratings):
        raise SystemExit(f"{movies_path}: lists none of the movies in {ratings_path}")
    if len(lost):
        print(
            f"{len(lost):,} of {len(ratings):,} ratings found no movie in {movies_path}, and have "
            f"no genres or year. The first is for {lost.iloc[0]!r}; leading zeros count."
        )
    is_repeat = movies["movie"].duplicated()
    if is_repeat.any():  # The join would give a rating once for each record of its movie.
        print(
            f"{is_repeat.sum():,} of {len(movies):,} records in {movies_path} repeat a movie, and "
            f"are left out. The first is for {movies['movie'][is_repeat].iloc[0]!r}."
        )
    return ratings.merge(movies[~is_repeat], "left", on="movie")


def complete_records(table: pd.DataFrame, path: str, separator: str) -> pd.DataFrame:
    """Strips the fields, drops rows of nothing but separators, and refuses incomplete rows."""
    table = table.dropna(how="all")
    if table.empty:
        raise SystemExit(f"{path}: there are no records")
    incomplete = table[table.isna().any(axis=1)]
    if len(incomplete):
        raise SystemExit(
            f'{path}: expected {table.shape[1]} fields with "{separator}" between them, '
            f"but a record lacks fields: {incomplete.iloc[0].to_dict()}"
        )
    joined = table[table.map(lambda x: "\n" in x or "\r" in x).any(axis=1)]
    if len(joined):  # Such a field holds all records up to the next quote.
        place = f"{path}, record {joined.index[0] + 1}"
        raise SystemExit(f"{place}: a field goes on past its line; is a quote not closed?")
    return table.map(str.strip)


def check_values(table: pd.DataFrame, path: str, **fields: tuple[str, str]) -> None:
    """Checks each field against its pattern. The pattern's meaning in words goes in the error."""
    for field, (pattern, meaning) in fields.items():
        wrong = table[field][~table[field].str.fullmatch(pattern)]
        if len(wrong):
            place = f"{path}, record {wrong.index[0] + 1}"
            raise SystemExit(f"{place}: {field} must be {meaning}, but is {wrong.iloc[0]!r}")


def features(table: pd.DataFrame) -> dict[str, tf.RaggedTensor]:
    fields = table.columns.drop("label")
    return {field: tf.strings.split(table[field].tolist(), "|") for field in fields}


def build_model(
    train: dict[str, tf.RaggedTensor],
    crosses: list[tuple[str, str]],
    width: int = WIDTH,
    dtype: str = "float32",
    num_shards: int = 1,
    *,
    keyed: bool = False,
    rows_per_id: float | None = None,
    min_rows: int = 1,
    min_count: int = 1,
) -> keras.Model:
    """Each field and cross has a table of one weight an id. Each field has a deep one as well."""
    # With ten bins for each value in the training set, few values share a bin. Keys share no row.
    rows_per_id = rows_per_id or (1 if keyed else 10)
    inputs = {name: keras.Input((None,), dtype="string", ragged=True, name=name) for name in train}
    tables, ids, counts = {}, {}, {}
    for fields in [*((name,) for name in train), *crosses]:
        seen = tf_ops.cross_hashed([train[name] for name in fields]).values
        rows = max(min_rows, math.ceil(rows_per_id * len(tf_ops.unique(seen).y)))
        columns = [inputs[name] for name in fields]
        if keyed:
            # A field's key is its text. A cross has no text, so its key is a hash of 63 bits.
            values = columns[0] if len(fields) == 1 else FeatureCross(2**63 - 1)(columns)
            size = {"capacity": rows, "min_count": min_count}
        else:
            values, size = FeatureCross(rows)(columns), {"input_dim": rows}
        bag = Unique()(values)
        parts: dict[str, dict] = {"wide": {"output_dim": 1, "embeddings_initializer": "zeros"}}
        if len(fields) == 1:
            parts["deep"] = {"output_dim": width}
        for part, options in parts.items():
            name = "_".join([part, *fields])
            tables[name] = {**size, "combiner": "mean", "dtype": dtype, **options}
            tables[name]["num_shards"] = min(num_shards, rows)
            ids[name], counts[name] = bag

    pooled = GroupedEmbeddingBag(tables, features={name: name for name in tables})(ids, counts)
    wide, deep = ([pooled[x] for x in tables if x.startswith(part)] for part in ("wide", "deep"))
    hidden = keras.layers.Dropout(0.5)(keras.layers.Concatenate()(deep))
    hidden = keras.layers.Dense(32, activation="relu")(hidden)
    logit = keras.layers.Add()([keras.layers.Dense(1)(hidden), *wide])
    return keras.Model(inputs, keras.layers.Activation("sigmoid")(logit))


def adagrad(kind: type[keras.Optimizer] = tf_ops.optimizers.Adagrad) -> keras.Optimizer:
    # Adagrad takes larger steps for rarer ids. Its usual initial accumulator, 0.1, is far above the
    # squared gradient of a mean loss, and would make all steps alike.
    return kind(0.1, initial_accumulator_value=1e-5)


def quantized(model: keras.Model, mode: str) -> keras.Model:
    """The same layers with packed tables, and without the optimizer, which only training needs."""
    for layer in model.layers:
        if isinstance(layer, GroupedEmbeddingBag):
            layer.quantize(mode)
    return keras.Model(model.input, model.output)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--adult", nargs=2, metavar=("TRAIN", "TEST"))
    source.add_argument("--movietweetings", nargs=2, metavar=("RATINGS", "MOVIES"))
    source.add_argument("--kuairand", metavar="FILE")
    parser.add_argument("--epochs", type=int, default=3, help="by default 3, and 1 for KuaiRand")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--width", type=int, default=WIDTH, help="of the deep tables")
    parser.add_argument(
        "--tables",
        choices=["float32", "bfloat16", "float16", "int8", "int4"],
        default="float32",
        help="the type to train them in, or to pack them into after training",
    )
    parser.add_argument("--keyed", action="store_true", help="key the tables, in place of hashing")
    parser.add_argument(
        "--rows-per-id",
        type=float,
        help="a table's rows for each distinct id in training; by default 10, and 1 with --keyed",
    )
    parser.add_argument("--min-rows", type=int, default=1, help="the least rows of any table")
    parser.add_argument(
        "--min-count", type=int, default=1, help="with --keyed, the occurrence that admits an id"
    )
    parser.add_argument("--export", metavar="FOLDER", help="where to write a SavedModel")
    parser.add_argument("--portable", action="store_true", help="export stock ops only")
    if parser.parse_args().kuairand:
        parser.set_defaults(epochs=1)
    args = parser.parse_args()
    if args.rows_per_id is not None and not 0 < args.rows_per_id < math.inf:
        parser.error(f"--rows-per-id must be a number above 0, but is {args.rows_per_id}")
    if args.min_count < 1:
        parser.error(f"--min-count must be 1 or more, but is {args.min_count}")
    if args.min_count > 1 and not args.keyed:
        parser.error("--min-count needs --keyed, because a hashed table has a row for every id")
    return args


def main() -> None:
    args = parse()
    if args.adult:
        task = adult(*args.adult)
    elif args.movietweetings:
        task = movietweetings(*args.movietweetings)
    elif args.kuairand:
        task = kuairand(args.kuairand)
    else:
        print("Ranking a generated click log. For real data, see --help.")
        task = click_log()

    keras.utils.set_random_seed(args.seed)
    train, test = features(task.train), features(task.test)
    packs = args.tables.startswith("int")
    model = build_model(
        train,
        task.crosses,
        args.width,
        "float32" if packs else args.tables,
        keyed=args.keyed,
        rows_per_id=args.rows_per_id,
        min_rows=args.min_rows,
        min_count=args.min_count,
    )
    model.compile(adagrad(), "binary_crossentropy", metrics=["accuracy", keras.metrics.AUC()])
    labels = task.train["label"].to_numpy(float)
    model.fit(train, labels, batch_size=512, epochs=args.epochs, shuffle=task.shuffle)
    if packs:
        model = quantized(model, args.tables)
        model.compile(loss="binary_crossentropy", metrics=["accuracy", keras.metrics.AUC()])

    _, accuracy, auc = model.evaluate(test, task.test["label"].to_numpy(float), 4096, verbose=0)
    sample = task.test[:5]
    print(sample.assign(predicted=model(features(sample))[:, 0]).round(2).to_string(index=False))
    print(f"Test accuracy {accuracy:.4f}, AUC {auc:.4f}")
    if args.export:
        tf_ops.export(model, args.export, portable=args.portable)
        print(f"Exported to {args.export}\n")


if __name__ == "__main__":
    main()
