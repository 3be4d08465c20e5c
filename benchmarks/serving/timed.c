// examples/serve.c with a clock.
//
//   timed LIBRARY FOLDER CONFIG_IN_HEX < REQUEST_AND_COMMANDS
//
// It prints the results of the request and an empty line. Then, for each number of threads and of
// seconds that it reads, it sends the request from those threads, and prints every latency in
// seconds on one line. Waiting between commands lets the caller have its contenders take turns.

#include <pthread.h>
#include <time.h>

#define SERVE_WITHOUT_MAIN
#include "examples/serve.c"

enum { kMostThreads = 2, kMostCalls = 1 << 18 };

typedef struct {
  pthread_t thread;
  int calls;
  double latencies[kMostCalls];
} Client;

static Model model;
static TF_Tensor* request[kMostTensors];
static double deadline;

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void* Send(void* argument) {
  Client* client = argument;
  TF_Status* status = TF_NewStatus();
  TF_Tensor* results[kMostTensors];
  client->calls = 0;
  for (double start; (start = Now()) < deadline && client->calls < kMostCalls;) {
    Run(&model, request, results, status);
    for (int i = 0; i < model.outputs.count; i++) TF_DeleteTensor(results[i]);
    client->latencies[client->calls++] = Now() - start;
  }
  TF_DeleteStatus(status);
  return NULL;
}

int main(int argc, char** argv) {
  Require(argc == 4, "usage: timed LIBRARY FOLDER CONFIG_IN_HEX", "");
  char config[256];
  size_t size = 0;
  while (size < sizeof config &&
         sscanf(argv[3] + 2 * size, "%2hhx", (unsigned char*)config + size) == 1)
    size++;
  TF_Status* status = TF_NewStatus();
  Load(argv[1], argv[2], "serving_default", (Bytes){config, size}, &model, status);
  ReadRequest(&model.inputs, request);
  TF_Tensor* results[kMostTensors];
  Run(&model, request, results, status);
  for (int i = 0; i < model.outputs.count; i++) Print(model.outputs.names[i], results[i]);

  static Client clients[kMostThreads];
  int threads;
  double seconds;
  while (printf("\n") && !fflush(stdout) && scanf("%d %lf", &threads, &seconds) == 2) {
    Require(threads <= kMostThreads, "too many threads", "");
    deadline = Now() + seconds;
    for (Client* x = clients; x < clients + threads; x++) pthread_create(&x->thread, NULL, Send, x);
    for (Client* x = clients; x < clients + threads; x++) pthread_join(x->thread, NULL);
    for (Client* x = clients; x < clients + threads; x++) {
      for (int i = 0; i < x->calls; i++) printf("%.4e ", x->latencies[i]);
    }
  }
  return 0;
}
