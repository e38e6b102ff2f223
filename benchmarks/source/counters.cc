// Keeps gcov's counters in a file, so that every process adds to them and a killed one loses none.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

extern "C" char counters_start[], counters_end[];  // from counters.ld

__attribute__((constructor(101))) static void share_counters() {
  const char* path = std::getenv("CONFORMANCE_COUNTERS");
  if (!path) return;
  const size_t size = counters_end - counters_start;
  const int file = open(path, O_RDWR | O_CREAT, 0600);
  if (file < 0 || ftruncate(file, size) != 0 ||
      mmap(counters_start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
    std::abort();
  }
  close(file);
}
