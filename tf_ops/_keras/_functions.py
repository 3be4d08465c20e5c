"""The families' functions as the package offers them: they also take symbolic Keras tensors.

`.keras` files store the name of each function.
"""

from tf_ops import _cross, _tokenize, _unique
from tf_ops._embedding import _functions as _bags
from tf_ops._embedding._quantized import QuantizedTable
from tf_ops._keras._symbolic import COMPOSITES, op_function
from tf_ops._sequence import _crf, _decode, _span_probabilities, _tagging, _words

COMPOSITES[QuantizedTable] = ["data"], ["dim", "bits"]

embedding_bag = op_function(_bags.embedding_bag, compiles=True, rows="ids")
grouped_embedding_bag = op_function(_bags.grouped_embedding_bag, compiles=True, rows="ids")

cross = op_function(_cross.cross)
cross_hashed = op_function(_cross.cross_hashed)
sparse_cross = op_function(_cross.sparse_cross)
sparse_cross_hashed = op_function(_cross.sparse_cross_hashed)

unique = op_function(_unique.unique)
unique_all = op_function(_unique.unique_all)
unique_per_row = op_function(_unique.unique_per_row, rows="x")
unique_with_counts = op_function(_unique.unique_with_counts)

split_merge_tokenize = op_function(_tokenize.split_merge_tokenize)
tokenize_from_labels = op_function(_tokenize.tokenize_from_labels)
tokenize_from_logits = op_function(_tokenize.tokenize_from_logits)

greedy_constrained_sequence = op_function(_decode.greedy_constrained_sequence)
viterbi_constrained_sequence = op_function(_decode.viterbi_constrained_sequence)

decode = op_function(_crf.decode, compiles=True)
decode_top_k = op_function(_crf.decode_top_k, compiles=True)
log_likelihood = op_function(_crf.log_likelihood, compiles=True)
log_partition = op_function(_crf.log_partition, compiles=True)
marginals = op_function(_crf.marginals, compiles=True)
partial_log_likelihood = op_function(_crf.partial_log_likelihood, compiles=True)
span_probabilities = op_function(_span_probabilities.span_probabilities)

spans = op_function(_tagging.spans)
to_words = op_function(_words.to_words, compiles="num_words")
