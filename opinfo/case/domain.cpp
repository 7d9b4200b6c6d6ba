#include "opinfo/case/domain.h"

#include <algorithm>

#include "base/input_error.h"
#include "base/text.h"
#include "opinfo/case/tags.h"

namespace crossref::inline opinfo {

const std::vector<std::string>& layouts_names() {
  static const std::vector<std::string> names = {"any", "last_dim_contiguous", "contiguous", "aligned"};
  return names;
}

void narrow(Domain& domain, std::string_view word, const std::string& place) {
  std::string plain = lowercase(word);
  std::ranges::replace(plain, '-', '_');
  std::vector<std::string> known = layouts_names();
  if (const auto found = std::ranges::find(known, plain); found != known.end()) {
    domain.layouts = std::max(domain.layouts, static_cast<Layouts>(found - known.begin()));
  } else if (plain == "finite") {
    domain.finite = true;
  } else if (plain == "nonempty" || plain == "non_empty") {
    domain.nonempty = true;
  } else {
    known.insert(known.end(), {"finite", "nonempty"});
    throw InputError(text("{}: {}", place, unknown_name("kind of input", word, known)));
  }
}

void narrow(Domain& domain, const Domain& other) {
  domain.layouts = std::max(domain.layouts, other.layouts);
  domain.finite = domain.finite || other.finite;
  domain.nonempty = domain.nonempty || other.nonempty;
}

std::vector<std::string> words_of(const Domain& domain) {
  std::vector<std::string> words;
  if (domain.layouts != Layouts::any)
    words.push_back(layouts_names()[static_cast<std::size_t>(domain.layouts)]);
  if (domain.finite) words.emplace_back("finite");
  if (domain.nonempty) words.emplace_back("nonempty");
  return words;
}

bool allows(Layouts layouts, const TensorSpec& tensor) {
  switch (layouts) {
    case Layouts::any:
      return true;
    case Layouts::last_dim_contiguous:
      return tensor.sizes.empty() || !tensor.strides || tensor.strides->back() == 1;
    case Layouts::contiguous:
      return layout_tag(tensor) <= LayoutTag::odd_unit_strides;
    case Layouts::aligned:
      break;
  }
  return layout_tag(tensor) == LayoutTag::contiguous;
}

bool allows(const Domain& domain, const Arguments& args) {
  bool fits = true;
  args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    fits = fits && allows(domain.layouts, tensor) && (!domain.finite || tags_of(name, tensor).is_finite()) &&
           (!domain.nonempty || std::ranges::count(tensor.sizes, 0) == 0);
  });
  return fits;
}

}  // namespace crossref::inline opinfo
