// zoo-list FILE COMMAND...: writes a CTest script that runs COMMAND once for each kernel of the zoo.
#include <fstream>
#include <iostream>

#include "tests/zoo/entries.h"

int main(int count, char** words) {
  if (count < 3) {
    std::cerr << "usage: zoo-list FILE COMMAND...\n";
    return 2;
  }
  std::ofstream script(words[1]);
  for (const zoo::Entry& entry : zoo::entries()) {
    const std::string test = (entry.check.empty() ? "zoo/sound/" : "zoo/faulty/") + entry.op;
    std::vector<std::string> command(words + 2, words + count);
    command.insert(command.end(),
                   {"--op=zoo::" + entry.op, "--like=" + entry.like, "--refuses=" + entry.refuses,
                    "--check=" + entry.check, "--dtype=" + entry.dtype});
    script << "add_test(" << test;
    for (const std::string& word : command) script << " [==[" << word << "]==]";
    script << ")\nset_tests_properties(" << test << " PROPERTIES LABELS zoo)\n";
  }
  if (script.flush()) return 0;
  std::cerr << "zoo-list: cannot write " << words[1] << "\n";
  return 1;
}
