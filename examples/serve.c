// Serves a SavedModel through TensorFlow's C API, with no Python. docs/serving.md shows how to
// build it.
//
//   serve LIBRARY FOLDER SIGNATURE < REQUEST
//
// LIBRARY is what tf_ops.library_path() gives, or "-" for a portable export. The request has the
// name, the rank, the sizes and the values of each input, with white space between them, as in
// `words 2  1 3  "a" "b c" ""`. The results are printed in the same form.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

enum { kMostTensors = 256, kMostAxes = 8, kLongestWord = 4096 };

typedef struct {
  const char* data;
  size_t size;
} Bytes;

// The inputs or the outputs of a signature.
typedef struct {
  int count;
  Bytes names[kMostTensors];
  TF_Output places[kMostTensors];
} Ports;

typedef struct {
  TF_Session* session;
  Ports inputs, outputs;
} Model;

static void Require(int holds, const char* message, const char* detail) {
  if (holds) return;
  fprintf(stderr, "serve: %s%s\n", message, detail);
  exit(1);
}

static void Check(TF_Status* status) {
  Require(TF_GetCode(status) == TF_OK, TF_Message(status), "");
}

static int Equals(Bytes x, const char* text) {
  return x.size == strlen(text) && memcmp(x.data, text, x.size) == 0;
}

// The C API gives signatures only as a protocol buffer. These two functions read what is needed.
static size_t TakeVarint(Bytes* message) {
  size_t value = 0;
  for (int shift = 0, more = 1; more; shift += 7, message->data++, message->size--) {
    value |= (size_t)(*message->data & 127) << shift;
    more = *message->data & 128;
  }
  return value;
}

// Takes the next string or message with this field number. After the last, `data` is NULL.
static Bytes TakeField(Bytes* message, size_t number) {
  while (message->size > 0) {
    const size_t tag = TakeVarint(message), size = TakeVarint(message);
    if (tag % 8 == 0) continue;  // That was an integer, and not a size.
    const Bytes field = {message->data, size};
    message->data += size;
    message->size -= size;
    if (tag / 8 == number) return field;
  }
  return (Bytes){NULL, 0};
}

static Bytes Field(Bytes message, size_t number) { return TakeField(&message, number); }

static void FindPorts(TF_Graph* graph, Bytes signature, size_t number, Ports* ports) {
  ports->count = 0;
  for (Bytes entry; (entry = TakeField(&signature, number)).data; ports->count++) {
    Require(ports->count < kMostTensors, "the signature has too many tensors", "");
    const Bytes tensor = Field(Field(entry, 2), 1);  // Such as "StatefulPartitionedCall:0".
    char op[kLongestWord];
    snprintf(op, sizeof op, "%.*s", (int)tensor.size, tensor.data ? tensor.data : "");
    char* colon = strrchr(op, ':');
    Require(colon != NULL, "the signature must have plain tensors, as serving_default does", "");
    *colon = '\0';
    ports->names[ports->count] = Field(entry, 1);
    ports->places[ports->count] = (TF_Output){TF_GraphOperationByName(graph, op), atoi(colon + 1)};
  }
}

// `config` is a serialized ConfigProto. The model lives as long as the process.
static void Load(const char* library, const char* folder, const char* signature, Bytes config,
                 Model* model, TF_Status* status) {
  if (strcmp(library, "-") != 0) {
    TF_LoadLibrary(library, status);
    Check(status);
  }
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, config.data, config.size, status);
  Check(status);
  TF_Graph* graph = TF_NewGraph();
  TF_Buffer* meta_graph = TF_NewBuffer();
  const char* tag = "serve";
  model->session =
      TF_LoadSessionFromSavedModel(options, NULL, folder, &tag, 1, graph, meta_graph, status);
  Check(status);
  TF_DeleteSessionOptions(options);

  Bytes rest = {meta_graph->data, meta_graph->length}, entry;
  do {
    entry = TakeField(&rest, 5);  // MetaGraphDef.signature_def
    Require(entry.data != NULL, "the model has no signature ", signature);
  } while (!Equals(Field(entry, 1), signature));
  FindPorts(graph, Field(entry, 2), 1, &model->inputs);
  FindPorts(graph, Field(entry, 2), 2, &model->outputs);
}

// A string stands in double quotes. A backslash goes before a quote or a backslash within it.
static int ReadString(TF_TString* text) {
  TF_TString_Init(text);
  char c;
  if (scanf(" %c", &c) != 1 || c != '"') return 0;
  while (scanf("%c", &c) == 1) {
    if (c == '"') return 1;
    if (c == '\\' && scanf("%c", &c) != 1) break;
    TF_TString_AppendN(text, &c, 1);
  }
  return 0;
}

static void PrintString(const TF_TString* text) {
  putchar('"');
  for (size_t i = 0; i < TF_TString_GetSize(text); i++) {
    const char c = TF_TString_GetDataPointer(text)[i];
    if (c == '"' || c == '\\') putchar('\\');
    putchar(c);
  }
  putchar('"');
}

static TF_Tensor* ReadTensor(TF_DataType type, const char* name) {
  int rank;
  int64_t sizes[kMostAxes], count = 1;
  Require(scanf("%d", &rank) == 1 && rank >= 0 && rank <= kMostAxes, "bad rank of ", name);
  for (int i = 0; i < rank; count *= sizes[i++]) {
    const int has_size = scanf("%" SCNd64, &sizes[i]) == 1;
    Require(has_size && sizes[i] >= 0 && (double)sizes[i] * count < 1e9, "bad size of ", name);
  }
  const size_t each = type == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(type);
  TF_Tensor* tensor = TF_AllocateTensor(type, sizes, rank, count * each);
  for (int64_t i = 0; i < count; i++) {
    void* value = (char*)TF_TensorData(tensor) + i * each;
    int found = 0;
    if (type == TF_FLOAT) found = scanf("%f", (float*)value);
    if (type == TF_INT64) found = scanf("%" SCNd64, (int64_t*)value);
    if (type == TF_INT32) {
      int64_t wide = 0;
      found = scanf("%" SCNd64, &wide) == 1 && wide >= INT32_MIN && wide <= INT32_MAX;
      *(int32_t*)value = (int32_t)wide;
    }
    if (type == TF_STRING) found = ReadString(value);
    Require(found == 1, "expected more float32, int32, int64 or quoted values of ", name);
  }
  return tensor;
}

static void ReadRequest(const Ports* inputs, TF_Tensor** request) {
  for (int given = 0; given < inputs->count; given++) {
    char name[kLongestWord];
    Require(scanf("%4095s", name) == 1, "the request lacks an input", "");
    int i = 0;
    while (i < inputs->count && !Equals(inputs->names[i], name)) i++;
    Require(i < inputs->count && !request[i], "unknown or repeated input ", name);
    request[i] = ReadTensor(TF_OperationOutputType(inputs->places[i]), name);
  }
}

// Several threads may call this at once, each with its own status.
static void Run(const Model* model, TF_Tensor* const* request, TF_Tensor** results,
                TF_Status* status) {
  const Ports *in = &model->inputs, *out = &model->outputs;
  TF_SessionRun(model->session, NULL, in->places, request, in->count, out->places, results,
                out->count, NULL, 0, NULL, status);
  Check(status);
}

static void Print(Bytes name, const TF_Tensor* tensor) {
  printf("%.*s %d ", (int)name.size, name.data, TF_NumDims(tensor));
  for (int i = 0; i < TF_NumDims(tensor); i++) printf(" %" PRId64, TF_Dim(tensor, i));
  const TF_DataType type = TF_TensorType(tensor);
  const void* data = TF_TensorData(tensor);
  for (int64_t i = 0; i < TF_TensorElementCount(tensor); i++) {
    printf(i ? " " : "  ");
    if (type == TF_FLOAT) {
      printf("%.9g", ((const float*)data)[i]);
    } else if (type == TF_INT32 || type == TF_INT64) {
      printf("%" PRId64, type == TF_INT32 ? ((const int32_t*)data)[i] : ((const int64_t*)data)[i]);
    } else {
      Require(type == TF_STRING, "results must be float32, int32, int64 or string", "");
      PrintString((const TF_TString*)data + i);
    }
  }
  printf("\n");
}

#ifndef SERVE_WITHOUT_MAIN
int main(int argc, char** argv) {
  Require(argc == 4, "usage: serve LIBRARY FOLDER SIGNATURE < REQUEST", "");
  // intra_op_parallelism_threads: 1 and inter_op_parallelism_threads: -1 keep a request on the
  // thread that sends it. Handing small ops to a pool takes longer than running them.
  const Bytes config = {"\x10\x01\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", 13};
  static Model model;
  static TF_Tensor *request[kMostTensors], *results[kMostTensors];
  TF_Status* status = TF_NewStatus();
  Load(argv[1], argv[2], argv[3], config, &model, status);
  ReadRequest(&model.inputs, request);
  char further;
  Require(scanf(" %c", &further) == EOF, "the request goes on after its last input", "");
  Run(&model, request, results, status);
  for (int i = 0; i < model.outputs.count; i++) {
    Print(model.outputs.names[i], results[i]);
    TF_DeleteTensor(results[i]);
  }
  return 0;
}
#endif
