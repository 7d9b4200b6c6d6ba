#include "opinfo/like.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <utility>

#include "base/input_error.h"
#include "opinfo/forms.h"
#include "opinfo/like_name.h"
#include "opinfo/pairing.h"

namespace crossref::inline opinfo {
namespace {

using Kind = Parameter::Kind;

bool is_tensor(const Parameter& parameter) { return parameter.kind == Kind::tensor; }

bool fits(const Parameter& mine, const Parameter& theirs) {
  const auto is_number = [](Kind kind) { return kind == Kind::real || kind == Kind::scalar; };
  if (mine.list != theirs.list && (mine.kind != Kind::integer || mine.list)) return false;
  return mine.kind == theirs.kind || (is_number(mine.kind) && is_number(theirs.kind)) ||
         (mine.kind == Kind::integer && theirs.kind == Kind::scalar) ||
         (mine.kind == Kind::word && !enum_words(theirs).empty());
}

const Implied* find_rule(const std::vector<Implied>& rules, const std::string& name) {
  const auto found = std::ranges::find(rules, name, &Implied::name);
  return found == rules.end() ? nullptr : &*found;
}

std::vector<std::string> parameter_names(const Schema& schema) {
  std::vector<std::string> names;
  names.reserve(schema.parameters.size());
  for (const Parameter& parameter : schema.parameters) names.push_back(parameter.name);
  return names;
}

/// Most of the model's samples may pass an optional argument that the op lacks, such as a bias or an `eps`.
/// This removes such arguments from the samples, or gives them their implied values, except where a sample is
/// named for one or is invalid without it.
Generator without_background(const OpInfo& model, const std::vector<std::string>& lacking) {
  return [samples = model.samples, op = model.name, implied = model.implied, lacking](Sampler& s) {
    if (samples) samples(s);
    std::vector<std::string> background = lacking;
    std::erase_if(background, [&](const std::string& name) {
      const auto passes = [&](const Sample& sample) { return sample.args.has(name); };
      return 2 * std::ranges::count_if(s.samples(), passes) <= std::ssize(s.samples());
    });
    for (Sample& sample : s.samples()) {
      std::optional<Arguments> bare;
      for (const std::string& name : background) {
        if (!sample.args.has(name) || sample.name.find(name) != std::string::npos) continue;
        const Implied* rule = find_rule(implied, name);
        bare =
            bare.value_or(sample.args).with({{name, rule != nullptr ? rule->value(sample.args) : Value()}});
      }
      if (bare && !s.request().predict(op, *bare, s.request().seed).empty()) sample.args = *std::move(bare);
    }
  };
}

/// Whether two values that hold no tensor mean the same.
bool same(const Value& a, const Value& b) {
  const Arguments pair = {{"a", a}, {"b", b}};
  const auto is_number = [](const Value& value) {
    return value.as<double>() != nullptr || value.as<int64_t>() != nullptr;
  };
  if (is_number(a) && is_number(b)) return pair.number("a") == pair.number("b");
  if (a.data.index() != b.data.index()) return false;
  if (a.as<bool>() != nullptr) return pair.flag("a") == pair.flag("b");
  if (a.as<std::string>() != nullptr) return pair.word("a") == pair.word("b");
  return a.is_none() ||
         (a.as<Value::List>() != nullptr && std::ranges::equal(pair.list("a"), pair.list("b"), same));
}

/// Whether the argument has no effect on the result of this call. It may choose a library or shape a
/// gradient.
bool is_inert(const std::string& op, const std::string& name, const Arguments& call) {
  if (name.starts_with("cudnn_enable") || name == "non_blocking" || name == "sparse_grad") return true;
  if (op == "aten::embedding")
    return name == "padding_idx" || name == "scale_grad_by_freq" || name == "sparse";
  if (op == "aten::_convolution") return name == "benchmark" || name == "deterministic";
  if (name == "enable_gqa") {
    const auto heads = [&](const char* tensor) {
      const Shape& sizes = call.tensor(tensor).sizes;
      return sizes.size() < 3 ? 1 : sizes[sizes.size() - 3];
    };
    return heads("query") == heads("key") && heads("query") == heads("value");
  }
  const auto* training = call.get_if<bool>("training");
  return name == "momentum" && (op.ends_with("_no_training") || (training != nullptr && !*training));
}

/// As same(), but a number may have been computed in another way, like `d ** -0.5` for `1 / sqrt(d)`.
bool spells_out(const Value& given, const Value& usual) {
  const auto* a = given.as<double>();
  const auto* b = usual.as<double>();
  return a != nullptr && b != nullptr ? std::abs(*a - *b) <= 1e-15 * std::abs(*b) : same(given, usual);
}

/// Counts the dimensions in a `dim` argument from the back.
Value from_back(const Value& dim, const Arguments& args) {
  if (const auto* list = dim.as<Value::List>()) {
    Value::List each;
    for (const Value& item : *list) each.push_back(from_back(item, args));
    return each;
  }
  int64_t rank = 0;
  args.for_each_tensor([&](const std::string&, const TensorSpec& tensor) {
    if (rank == 0) rank = std::max<int64_t>(std::ssize(tensor.sizes), 1);
  });
  const auto* number = dim.as<int64_t>();
  return number != nullptr && *number >= 0 && *number < rank ? Value(*number - rank) : dim;
}

/// The parameters in which the op takes a place for its results.
std::vector<std::string> output_parameters(const Schema& op, const Schema& model) {
  const auto is_required = [](const Parameter& theirs) { return is_tensor(theirs) && !theirs.optional; };
  const auto may_be_required = [&](const Parameter& parameter) {
    return is_required(parameter) && std::ranges::none_of(model.parameters, [&](const Parameter& theirs) {
             return is_tensor(theirs) && theirs.optional &&
                    names_match(NameMatch::any_word, parameter.name, theirs.name);
           });
  };
  // The op's tensors beyond the model's may be outputs. The count is taken with and without the optional
  // ones.
  auto spare = std::max(
      std::ranges::count_if(op.parameters, is_tensor) - std::ranges::count_if(model.parameters, is_tensor),
      std::ranges::count_if(op.parameters, may_be_required) -
          std::ranges::count_if(model.parameters, is_required));
  constexpr std::array<std::string_view, 5> input_names = {"x", "self", "input", "inp", "hidden_states"};
  std::vector<std::string> names;
  if (std::ranges::any_of(model.parameters, &Parameter::is_out)) return names;
  for (const Parameter& parameter : op.parameters) {
    if (!parameter.written || parameter.list || model.find(parameter.name) != nullptr ||
        std::ranges::count(input_names, parameter.name) > 0)
      continue;
    if (parameter.is_out || parameter.name.starts_with("out") || parameter.name == "result" || spare > 0) {
      names.push_back(parameter.name);
      --spare;
    }
  }
  return names;
}

}  // namespace

struct Likeness::Match {
  Schema op;
  Schema model_schema;
  OpInfo model;                      ///< In the form that the op has: functional, in-place or `out=`.
  ParameterPairs mine;               ///< From the model's parameter names to the op's.
  std::vector<std::string> targets;  ///< The op's parameters that take the results, if any do.

  [[nodiscard]] bool is_free(const Parameter& theirs, const Parameter& parameter) const {
    return !mine.contains(theirs.name) && fits(parameter, theirs);
  }

  /// The model's parameter for the op's at this position, going by order alone. Null if there is none.
  [[nodiscard]] const Parameter* next_in_order(std::size_t position) const {
    const Parameter& parameter = op.parameters[position];
    std::vector<const Parameter*> free;
    for (const Parameter& theirs : model_schema.parameters) {
      if (is_free(theirs, parameter)) free.push_back(&theirs);
    }

    const auto is_needed = [&](const Parameter* theirs) {
      return find_rule(model.implied, theirs->name) == nullptr;
    };
    const auto is_alike = [&](const Parameter* theirs) { return theirs->list == parameter.list; };
    // An int is paired with a list only if the model has no suitable int left. An int that can be implied is
    // suitable only if the op takes lists too.
    const bool takes_lists = std::ranges::any_of(op.parameters, &Parameter::list);
    const auto counts = [&](const Parameter* theirs) {
      return is_alike(theirs) && (takes_lists || is_needed(theirs));
    };
    if (std::ranges::any_of(free, counts)) std::erase_if(free, std::not_fn(is_alike));
    // Parameters that can be implied are skipped if the op has only enough left for those that cannot.
    const auto left = std::count_if(
        op.parameters.begin() + static_cast<std::ptrdiff_t>(position), op.parameters.end(),
        [&](const Parameter& later) { return later.kind == parameter.kind && !is_paired(later.name, mine); });
    if (left <= std::ranges::count_if(free, is_needed)) std::erase_if(free, std::not_fn(is_needed));
    return free.empty() ? nullptr : free.front();
  }

  void pair_all() {
    const auto pass = [&](NameMatch match, const auto& accepts) {
      pair_parameters(
          parameter_names(op), parameter_names(model_schema), match,
          [&](std::size_t our, std::size_t their) { return accepts(our, model_schema.parameters[their]); },
          mine);
    };
    pass(NameMatch::equal, [](std::size_t, const Parameter&) { return true; });
    pass(NameMatch::any_word,
         [&](std::size_t our, const Parameter& theirs) { return fits(op.parameters[our], theirs); });
    pass(NameMatch::any,
         [&](std::size_t our, const Parameter& theirs) { return next_in_order(our) == &theirs; });
    for (const Parameter& parameter : op.parameters) {
      if (!is_paired(parameter.name, mine) && !parameter.default_value && !parameter.optional) {
        throw InputError(text("--like {}: it has no argument to match '{}' ({}) of {}, which has no default",
                              model_schema.name, parameter.name, parameter.type, op.name));
      }
    }
  }

  /// The model's optional parameters that the op lacks: tensors and numbers that it does not imply, and
  /// dtypes that it does.
  [[nodiscard]] std::vector<std::string> lacking_options() const {
    std::vector<std::string> names;
    for (const Parameter& theirs : model_schema.parameters) {
      const bool counts = find_rule(model.implied, theirs.name) != nullptr
                              ? theirs.kind == Kind::dtype
                              : is_tensor(theirs) || theirs.kind == Kind::real;
      if (counts && theirs.optional && !mine.contains(theirs.name)) names.push_back(theirs.name);
    }
    return names;
  }

  /// The value that is assumed for a parameter of the model that the op lacks.
  [[nodiscard]] std::optional<Value> implied(const Parameter& parameter, const Arguments& others) const {
    if (const Implied* stated = find_rule(model.implied, parameter.name))
      return bind_value(parameter, stated->value(others), model.name);
    if (parameter.default_value) return parameter.default_value;
    if (parameter.optional) return Value();
    if (parameter.kind == Kind::boolean && !parameter.list) return Value(false);
    if (parameter.name == "dim") return parameter.list ? Value(Shape{-1}) : Value(-1);
    return std::nullopt;
  }

  [[nodiscard]] std::string my_name(const std::string& tensor) const {
    const std::size_t bracket = std::min(tensor.find('['), tensor.size());
    return mine.at(tensor.substr(0, bracket)) + tensor.substr(bracket);
  }

  /// The value of the model's parameter, in a spelling that the op's own takes if there is one.
  [[nodiscard]] Value respelt(const Parameter& theirs, const Parameter& parameter,
                              const Arguments& sample) const {
    Value value = *sample.find(theirs.name);
    if (const auto* number = value.as<int64_t>(); number != nullptr && parameter.kind == Kind::word) {
      const std::vector<std::string> spellings = enum_words(theirs);
      if (*number >= 0 && *number < std::ssize(spellings)) return spellings[*number];
    }
    const bool is_empty = value.as<Value::List>() != nullptr && value.as<Value::List>()->empty();
    const Implied* rule = find_rule(model.spelt_out, theirs.name);
    if (rule != nullptr && ((value.is_none() && !parameter.optional) || (is_empty && !parameter.list)))
      value = rule->value(sample);
    const auto* list = value.as<Value::List>();
    if (list == nullptr || parameter.list || list->empty()) return value;
    // One int stands for a list that has an item for each spatial dimension, as the implied list does.
    const Value usual = find_rule(model.implied, theirs.name) != nullptr ? *implied(theirs, sample) : Value();
    const bool is_spatial =
        std::ssize(*list) == theirs.fixed_length ||
        (usual.as<Value::List>() != nullptr && usual.as<Value::List>()->size() == list->size());
    const bool repeats =
        std::ranges::all_of(*list, [&](const Value& item) { return same(item, list->front()); });
    return list->size() == 1 || (is_spatial && repeats) ? list->front() : value;
  }

  /// A real call may spell out a default, or pass an argument that changes nothing. Where the op lacks such
  /// an argument, this gives it the value that is assumed.
  [[nodiscard]] Arguments without_needless(const Arguments& call) const {
    const Arguments given = bind_arguments(model_schema, call, model.name);
    Arguments plain = given;
    for (const Parameter& parameter : model_schema.parameters) {
      const std::optional<Value> assumed =
          mine.contains(parameter.name) ? std::nullopt : implied(parameter, given);
      if (!assumed) continue;
      const Implied* rule = find_rule(model.spelt_out, parameter.name);
      const bool stands_for_it = rule != nullptr && (assumed->is_none() || same(*assumed, Value::List())) &&
                                 spells_out(*given.find(parameter.name), rule->value(given));
      if (stands_for_it || is_inert(model_schema.name, parameter.name, given))
        plain.set(parameter.name, *assumed);
    }
    return plain;
  }

  /// Throws InputError if the op's schema cannot hold the call.
  [[nodiscard]] Arguments to_mine(const Arguments& sample) const {
    const Arguments theirs = bind_arguments(model_schema, sample, model.name);
    Arguments args;
    for (const Parameter& parameter : model_schema.parameters) {
      const Value& value = *theirs.find(parameter.name);
      if (mine.contains(parameter.name)) continue;
      const std::optional<Value> assumed = implied(parameter, theirs);
      // A tensor is implied only where the model reads nothing but its sizes, so any other will do.
      if (assumed && assumed->as<TensorSpec>() != nullptr) continue;
      const auto plain = [&](const Value& any) {
        return parameter.name == "dim" ? from_back(any, theirs) : any;
      };
      if (!assumed || !same(plain(value), plain(*assumed)))
        throw InputError(
            text("the op lacks {}, and the call does not leave it at its default", parameter.name));
    }
    for (const auto& [their_name, name] : mine) {
      Value value = respelt(*model_schema.find(their_name), *op.find(name), theirs);
      visit_tensors(their_name, value, [&](const std::string& seed_name, TensorSpec& tensor) {
        if (tensor.fill_name.empty() && name != their_name) tensor.fill_name = seed_name;
        if (!tensor.view_of.empty()) tensor.view_of = my_name(tensor.view_of);
      });
      args.set(name, std::move(value));
    }
    for (const Parameter& parameter : op.parameters) {
      if (args.find(parameter.name) == nullptr && !parameter.default_value) args.set(parameter.name, none);
    }
    return bind_arguments(op, args, op.name);
  }

  [[nodiscard]] Args to_theirs(const Args& args) const {
    const auto describe = [](const std::string&, const Array& array) {
      return TensorSpec{.dtype = array.dtype, .sizes = array.sizes};
    };
    Args theirs;
    Arguments described;
    for (const auto& [their_name, name] : mine) {
      const Parameter& parameter = *model_schema.find(their_name);
      Args::Value value = *args.find(name);
      if (value.is_none() && !parameter.optional)
        throw Uncovered(text("{} takes no None for {}", model_schema.name, their_name));
      if (const auto* word = value.as<std::string>(); word != nullptr && parameter.kind == Kind::integer) {
        const std::optional<int64_t> number = enum_value(parameter, *word);
        if (!number) throw Uncovered(text("{} takes no '{}' for {}", model_schema.name, *word, their_name));
        value = *number;
      }
      if (parameter.list && value.as<int64_t>() != nullptr)
        value = Args::Value::List(std::max(parameter.fixed_length, 1), value);
      described.set(their_name, map_tensors<TensorSpec>(their_name, value, describe));
      theirs.set(their_name, std::move(value));
    }
    for (const Parameter& parameter : model_schema.parameters) {
      if (mine.contains(parameter.name)) continue;
      const std::optional<Value> assumed = implied(parameter, described);
      if (!assumed)
        throw Uncovered(text("{} lacks the argument '{}' of {}", op.name, parameter.name, model_schema.name));
      described.set(parameter.name, *assumed);
      theirs.set(parameter.name, map_tensors<Array>(parameter.name, *assumed,
                                                    [](const std::string&, const TensorSpec& tensor) {
                                                      return Array::zeros(tensor.dtype, tensor.sizes);
                                                    }));
    }
    return theirs;
  }

  /// Keeps the results that the op gives, and names the arguments that it writes as the op does.
  [[nodiscard]] Outputs my_outputs(Outputs theirs) const {
    Outputs outputs;
    const bool gives_all =
        (op.returns_list || op.returns.size() >= model_schema.returns.size()) && targets.empty();
    for (std::size_t i = 0; i < theirs.size(); ++i) {
      Output& output = theirs[i];
      if (!output.writes.empty()) {
        output.writes = my_name(output.writes);
      } else if (op.returns.empty() && i < targets.size()) {
        output.writes = targets[i];
      } else if (!gives_all && i >= op.returns.size()) {
        continue;
      }
      outputs.push_back(std::move(output));
    }
    return outputs;
  }
};

Likeness::Likeness(const Schema& op, const OpInfo& model, const Schema& model_schema) {
  auto match = std::make_shared<Match>(Match{.op = op,
                                             .model_schema = model_schema,
                                             .model = model,
                                             .targets = output_parameters(op, model_schema)});
  if (match->targets.size() > model_schema.returns.size()) {
    throw InputError(
        text("--like {}: {} writes into {}, but its model has only {} result{} to compare them with",
             model.name, op.name, join(match->targets, " and "), model_schema.returns.size(),
             model_schema.returns.size() == 1 ? "" : "s"));
  }
  for (const std::string& target : match->targets) match->model_schema.parameters.push_back(*op.find(target));
  match->pair_all();
  match->model.samples = without_background(model, match->lacking_options());
  const Parameter& first = model_schema.parameters.at(0);
  if (!match->targets.empty()) {
    match->model.out = {model.name, match->targets};
    match->model = out_form(match->model, FormSamples::all);
  } else if (match->mine.contains(first.name) && !first.written &&
             op.find(match->mine[first.name])->written &&
             (op.returns.empty() || op.returns[0] == match->mine[first.name])) {
    match->model.in_place = model.name;
    match->model = in_place_form(match->model, first.name, FormSamples::all);
    match->targets = {match->mine[first.name]};
  }
  if (op.returns.empty() && match->targets.empty()) {
    if (!first.written || !match->mine.contains(first.name)) {
      throw InputError(text("--like {}: {} returns nothing, and its schema marks no argument as its output",
                            model.name, op.name));
    }
    match->targets = {match->mine[first.name]};
  }
  match_ = match;

  const OpInfo& form = match->model;
  info_ = {.name = op.name,
           .dtypes = form.dtypes,
           .accuracy = form.accuracy,
           .nondeterministic = form.nondeterministic,
           .derivative = form.derivative,
           .leaves_unset = form.leaves_unset,
           .on_gpu = {.nondeterministic = form.on_gpu.nondeterministic}};
  for (std::string& name : info_.derivative.fixed) name = match->mine.contains(name) ? match->mine[name] : "";
  if (form.random.misfit) {
    info_.random.misfit = [match](const Args& args, const std::vector<Array>& got) {
      const Args theirs = match->to_theirs(args);
      // An op that gives only some of its model's results cannot be judged by a rule that reads them all.
      if (got.size() != match->model.reference(theirs).size())
        throw Uncovered("it lacks a result of its model");
      return match->model.random.misfit(theirs, got);
    };
    info_.random.varies = [match](const Args& args) {
      return match->model.random.varies && match->model.random.varies(match->to_theirs(args));
    };
  }
  info_.reference = [match](const Args& args) {
    return match->my_outputs(match->model.reference(match->to_theirs(args)));
  };
  info_.is_view = form.is_view && std::ranges::any_of(op.parameters, &Parameter::may_alias);
  if (form.is_view && !info_.is_view) {
    info_.layout = layout::open("the op copies where its model makes a view");
  } else if (form.layout) {
    info_.layout = [match](const LayoutQuestion& question) {
      return match->model.layout(
          {match->to_theirs(question.args), question.output, question.sizes, question.device});
    };
  }
  if (form.accuracy.exact)
    info_.accuracy.exact = [match](const Args& args) {
      return match->model.accuracy.exact(match->to_theirs(args));
    };
  if (form.accuracy.reduces) {
    info_.accuracy.reduces = [match](const Args& args) {
      return match->model.accuracy.reduces(match->to_theirs(args));
    };
  }
  if (form.accuracy.accumulates_fast) {
    info_.accuracy.accumulates_fast = [match](const Args& args) {
      return match->model.accuracy.accumulates_fast(match->to_theirs(args));
    };
  }
  const auto adapted = [&match](const Accept& accept) -> Accept {
    return [match, accept](const Args& args, const std::vector<Array>& got, Outputs& want) {
      // The rule reads all the results of the registry op, so the reference stands in for those that this op
      // does not give.
      const Args theirs = match->to_theirs(args);
      Outputs all = match->model.reference(theirs);
      std::vector<Array> padded = got;
      for (std::size_t i = got.size(); i < all.size(); ++i) padded.push_back(all[i].value);
      // What an earlier rule has accepted stays accepted.
      for (std::size_t i = 0; i < std::min(want.size(), all.size()); ++i) {
        if (want[i].value.sizes != all[i].value.sizes || want[i].value.dtype != all[i].value.dtype) continue;
        all[i].value = std::move(want[i].value);
        all[i].leeway = std::move(want[i].leeway);
      }
      accept(theirs, padded, all);
      want = match->my_outputs(std::move(all));
    };
  };
  if (form.accuracy.choice.settle)
    info_.accuracy.choice.settle = adapted(match->model.accuracy.choice.settle);
  info_.accuracy.tolerances = match->model.accuracy.tolerances;
  for (Tolerance& tolerance : info_.accuracy.tolerances) tolerance.accept = adapted(tolerance.accept);
  for (const std::string& written : form.writes) {
    if (match->mine.contains(written)) info_.writes.push_back(match->mine[written]);
  }
}

const Schema& Likeness::model_schema() const { return match_->model_schema; }

const std::map<std::string, std::string>& Likeness::pairs() const { return match_->mine; }

Arguments Likeness::call(const Arguments& theirs) const {
  if (!match_->targets.empty())
    throw InputError(text("the op writes its result into '{}'", match_->targets[0]));
  return match_->to_mine(match_->without_needless(theirs));
}

Args Likeness::model_args(const Args& mine) const { return match_->to_theirs(mine); }

std::size_t Likeness::extra_results() const {
  const std::size_t theirs = match_->model_schema.returns.size();
  return std::max(match_->op.returns.size(), theirs) - theirs;
}

bool Likeness::has_open_results() const {
  return match_->op.returns_list && !match_->model_schema.returns_list;
}

std::string Likeness::describe() const {
  std::vector<std::string> notes;
  for (const Parameter& theirs : match_->model_schema.parameters) {
    const auto pair = match_->mine.find(theirs.name);
    if (pair != match_->mine.end() && pair->second != theirs.name)
      notes.push_back(text("{} as {}", pair->second, theirs.name));
  }
  if (extra_results() > 0)
    notes.push_back(text("results past the first {} unchecked", match_->model_schema.returns.size()));
  return join(notes, ", ");
}

std::vector<Case> Likeness::cases(const SampleRequest& request, int64_t& dropped) const {
  std::vector<Case> cases;
  for (Case& call : make_cases(match_->model, request)) {
    // These samples test what ATen's `out=` forms guarantee, which an op that takes a buffer need not do.
    const bool needs_out_form = call.sample.ends_with(":resized") || call.sample.ends_with(":is_self") ||
                                call.sample.ends_with("_shares_memory");
    // Only tensors that are read can be repeated.
    const bool is_repeated = call.sample.starts_with("past_2_31/");
    try {
      if ((needs_out_form || is_repeated) && !match_->targets.empty())
        throw InputError("the op is no ATen form");
      call.args = match_->to_mine(call.args);
    } catch (const InputError&) {
      ++dropped;
      continue;
    }
    if (call.repeat) {
      for (std::string& name : call.repeat->args) name = match_->my_name(name);
    }
    call.like = std::exchange(call.op, match_->op.name);
    cases.push_back(std::move(call));
  }
  return cases;
}

}  // namespace crossref::inline opinfo
