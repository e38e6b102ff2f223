// Included in each file of a build that holds many mutants. $MUTANT chooses the one that is on.
#pragma once
#include <cstdint>
#include <cstdlib>

inline const int chosen_mutant = std::getenv("MUTANT") ? std::atoi(std::getenv("MUTANT")) : -1;
// Named as gcov's counters are, so that counters.cc shares it.
inline uint64_t mutant_counters[MUTANTS] asm("__gcov0.mutants");

// Counts a mutant only where it would change the value, since elsewhere it cannot be killed.
inline bool mutant(int number, bool original, bool mutated) {
  if (original != mutated && !mutant_counters[number]) mutant_counters[number] = 1;
  return number == chosen_mutant ? mutated : original;
}

// Each comparison, and the one that differs from it at the boundary.
#define BOUNDARY(name, original, mutated)           \
  template <class A, class B>                       \
  bool name(int number, const A& a, const B& b) {   \
    return mutant(number, original, mutated);       \
  }
BOUNDARY(mutant_lt, a < b, !(b < a))
BOUNDARY(mutant_le, a <= b, a < b)
BOUNDARY(mutant_gt, a > b, !(a < b))
BOUNDARY(mutant_ge, a >= b, a > b)

inline bool mutant_not(int number, bool value) { return mutant(number, value, !value); }
