"""The policy that tfops-cc uses when none is chosen."""

import pytest

from tests.llvm import programs
from tests.llvm.optimize import sources
from tfops import export
from tfops.llvm import advisors, evaluation
from tfops.llvm.wrapper.driver import SHIPPED

CONTAINERS = """
#include <map>
#include <string>
#include <vector>
std::vector<std::string> repeated(const std::vector<std::string> &words) {
  std::map<std::string, int> counts;
  std::vector<std::string> found;
  for (const auto &word : words) if (++counts[word] == 2) found.push_back(word);
  return found;
}
"""


def growth(source):
    module = programs.module(source, "-fPIC", name="a.cc")
    return evaluation.evaluate([module], advisors.load(SHIPPED)[0]).total.growth


@pytest.mark.clang
def test_it_makes_code_on_standard_containers_smaller():
    assert growth(CONTAINERS) < 0


@pytest.mark.clang
def test_it_does_not_copy_large_functions_into_many_callers():
    assert growth(sources.many_uses(0)) == 0


def test_its_savedmodel_tflite_file_and_runtime_file_agree():
    report = export.verify(SHIPPED)
    assert report.ok, report.problems
