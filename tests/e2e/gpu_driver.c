// Stands in for both of NVIDIA's libraries. The node has two GPUs, and a task is given the second,
// whose use is the number in $SHARED/percent.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static unsigned percent(void) {
  char path[4096];
  unsigned value = 0;
  snprintf(path, sizeof path, "%s/percent", getenv("SHARED"));
  FILE* file = fopen(path, "r");
  if (file && fscanf(file, "%u", &value) != 1) value = 0;
  if (file) fclose(file);
  return value;
}

// Takes effect under LD_PRELOAD only. Minutes then pass in seconds for the watcher.
int clock_gettime(clockid_t clock, struct timespec* time) {
  const int result = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_MONOTONIC) time->tv_sec *= 100;
  return result;
}

int cuInit(unsigned flags) { return getenv("NO_DEVICE") ? 100 : 0; }
int cuGetErrorName(int code, const char** name) { return *name = "CUDA_ERROR_NO_DEVICE", 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device, int index) { return *device = index + 1, 0; }
int cuDeviceGetUuid(char* uuid, int device) { return memset(uuid, 0xa0 + device, 16), 0; }

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByUUID(const char* uuid, void** device) {
  return strcmp(uuid, "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1");
}
int nvmlDeviceGetUtilizationRates(void* device, unsigned* rates) { return rates[0] = percent(), 0; }
int nvmlDeviceGetMemoryInfo(void* device, unsigned long long* memory) {
  return memory[0] = 16ULL << 30, memory[2] = (percent() ? 4ULL << 30 : 1 << 20), 0;
}
