"""The ranking model, with its tables sharded over parameter servers.

Alone, this starts a chief, two servers and two workers as local processes. With TF_CONFIG, it is
the one task that TF_CONFIG names.
"""

import argparse
import os
import tempfile

import keras
import ranking
import tensorflow as tf
from local_cluster import LocalCluster, serve

import tf_ops

BATCH = 512


def coordinate(
    resolver: tf.distribute.cluster_resolver.ClusterResolver, args: argparse.Namespace
) -> None:
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    task = ranking.click_log()
    train, labels = ranking.features(task.train), task.train["label"].to_numpy("float32")
    with strategy.scope():
        servers = resolver.cluster_spec().num_tasks("ps")
        model = ranking.build_model(train, task.crosses, num_shards=servers)
        model.compile(ranking.adagrad(), "binary_crossentropy")
        model.optimizer.build(model.trainable_variables)
        checkpoint = tf.train.Checkpoint(model=model)
        saved = tf.train.CheckpointManager(checkpoint, args.checkpoints, max_to_keep=2)
        if path := saved.restore_or_initialize():
            print(f"Resuming from {path}")

    def dataset() -> tf.data.Dataset:  # Each worker runs this, and shuffles in its own way.
        examples = tf.data.Dataset.from_tensor_slices((train, labels))
        return examples.shuffle(len(labels)).repeat().batch(BATCH).prefetch(1)

    def train_on(inputs: dict[str, tf.RaggedTensor], clicked: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = model.compute_loss(inputs, clicked, model(inputs, training=True))
        model.optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    @tf.function
    def step(batches: tf.data.Iterator) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(train_on, next(batches)), axis=None)

    batches = iter(coordinator.create_per_worker_dataset(dataset))
    for epoch in range(int(checkpoint.save_counter), args.epochs):
        losses = [coordinator.schedule(step, (batches,)) for _ in range(len(labels) // BATCH)]
        coordinator.join()  # The steps of a lost worker go to another. A lost server raises.
        saved.save()
        loss = tf.reduce_mean(coordinator.fetch(losses))
        print(f"Epoch {epoch + 1}: loss {loss:.4f}", flush=True)

    auc = keras.metrics.AUC()(task.test["label"].to_numpy(), model(ranking.features(task.test)))
    print(f"Test AUC {auc:.4f}")
    if args.export:
        tf_ops.export(model, args.export, portable=args.portable)
        print(f"Exported to {args.export}")


def run_task(args: argparse.Namespace) -> None:
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if resolver.task_type == "chief":
        coordinate(resolver, args)
    else:
        serve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument(
        "--checkpoints", metavar="FOLDER", help="to save in and resume from; all tasks must see it"
    )
    parser.add_argument("--export", metavar="FOLDER", help="where to write a SavedModel, likewise")
    parser.add_argument("--portable", action="store_true", help="export stock ops only")
    parser.add_argument("--servers", type=int, default=2, help="of the local cluster")
    parser.add_argument("--workers", type=int, default=2, help="of the local cluster")
    args = parser.parse_args()

    if "TF_CONFIG" in os.environ:
        if not args.checkpoints:
            parser.error("with TF_CONFIG, --checkpoints must name a folder that all tasks see")
        run_task(args)
        return
    if min(args.servers, args.workers) < 1:
        parser.error("--servers and --workers must be 1 or more")
    cluster = LocalCluster(chief=1, ps=args.servers, worker=args.workers)
    with tempfile.TemporaryDirectory() as folder, cluster:
        args.checkpoints = args.checkpoints or folder
        for job in ("ps", "worker", "chief"):
            cluster.start(job, run_task, args)
        cluster.wait("chief")


if __name__ == "__main__":
    main()
