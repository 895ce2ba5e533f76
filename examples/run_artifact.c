// Runs an artifact from C, with neither Python nor LLVM.
//
//     trivet compile zoo:mlp -o mlp.trivet
//     cc run_artifact.c $(pkg-config --cflags --libs trivet-runtime) -o run_artifact
//     ./run_artifact mlp.trivet [SIZE [INPUT.bin... OUTPUT.bin...]]
//
// Every named size is SIZE, or 1. The files hold bare elements, as NumPy's `tofile` writes them.
// Without them the inputs are zeros.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <trivet/runtime.h>

static void require(int holds, const char* problem, const char* detail) {
  if (holds) return;
  fprintf(stderr, "error: %s%s\n", problem, detail);
  exit(EXIT_FAILURE);
}

static void check(TrivetStatus status) { require(status == TRIVET_OK, trivet_last_error(), ""); }

static void* allocate(size_t count, size_t size) {
  void* memory = calloc(count + 1, size);  // Never of no bytes, for which it may give null.
  require(memory != NULL, "out of memory", "");
  return memory;
}

static size_t bytes_of(const DLTensor* tensor) {
  size_t bytes = tensor->dtype.bits / 8;
  for (int axis = 0; axis < tensor->ndim; ++axis) bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

static DLTensor make_input(const TrivetTensorInfo* info, int64_t size) {
  DLTensor tensor = {.device = {kDLCPU, 0}, .ndim = info->ndim, .dtype = info->dtype};
  tensor.shape = allocate((size_t)info->ndim, sizeof(int64_t));
  for (int axis = 0; axis < info->ndim; ++axis)
    tensor.shape[axis] = info->shape[axis] < 0 ? size : info->shape[axis];
  tensor.data = allocate(bytes_of(&tensor), 1);
  return tensor;
}

static void read_elements(const char* path, const DLTensor* tensor) {
  FILE* file = fopen(path, "rb");
  require(file != NULL, "cannot open ", path);
  const size_t bytes = bytes_of(tensor);
  require(fread(tensor->data, 1, bytes, file) == bytes, "too few elements in ", path);
  fclose(file);
}

static void write_elements(const char* path, const DLTensor* tensor) {
  FILE* file = fopen(path, "wb");
  require(file != NULL, "cannot open ", path);
  const size_t bytes = bytes_of(tensor);
  require(fwrite(tensor->data, 1, bytes, file) == bytes && fclose(file) == 0, "cannot write ",
          path);
}

static void print_shape(const char* name, const DLTensor* tensor) {
  printf("%s [", name);
  for (int axis = 0; axis < tensor->ndim; ++axis)
    printf("%s%" PRId64, axis > 0 ? "," : "", tensor->shape[axis]);
  printf("]\n");
}

int main(int argc, char** argv) {
  require(argc >= 2, "usage: run_artifact ARTIFACT [SIZE [INPUT... OUTPUT...]]", "");
  const int64_t size = argc > 2 ? strtoll(argv[2], NULL, 10) : 1;
  require(size >= 0, "a size cannot be ", argv[2]);
  char** files = argc > 3 ? argv + 3 : NULL;

  TrivetModel* model = NULL;
  check(trivet_load(argv[1], NULL, &model));
  printf("target %s\n", trivet_target(model));
  const size_t input_count = trivet_input_count(model);
  const size_t output_count = trivet_output_count(model);
  require(files == NULL || (size_t)argc == 3 + input_count + output_count,
          "name a file for each input and each output", "");

  DLTensor* inputs = allocate(input_count, sizeof *inputs);
  for (size_t i = 0; i < input_count; ++i) {
    inputs[i] = make_input(trivet_input(model, i), size);
    if (files != NULL) read_elements(*files++, &inputs[i]);
  }

  DLManagedTensor** outputs = allocate(output_count, sizeof *outputs);
  check(trivet_run(model, inputs, input_count, outputs, output_count));

  for (size_t i = 0; i < output_count; ++i) {
    print_shape(trivet_output(model, i)->name, &outputs[i]->dl_tensor);
    if (files != NULL) write_elements(*files++, &outputs[i]->dl_tensor);
    outputs[i]->deleter(outputs[i]);
  }
  for (size_t i = 0; i < input_count; ++i) {
    free(inputs[i].shape);
    free(inputs[i].data);
  }
  free(inputs);
  free(outputs);
  trivet_free(model);
  return EXIT_SUCCESS;
}
