// A clang-tidy plug-in with which the other checks pass over system headers. They report nothing there, yet
// matching LibTorch's declarations takes most of their time.
#include <clang-tidy/ClangTidyCheck.h>
#include <clang-tidy/ClangTidyModule.h>
#include <clang-tidy/ClangTidyModuleRegistry.h>

namespace {

namespace tidy = clang::tidy;
namespace matchers = clang::ast_matchers;

struct OwnCodeOnly : tidy::ClangTidyCheck {
  using ClangTidyCheck::ClangTidyCheck;

  void registerMatchers(matchers::MatchFinder* finder) override {
    finder->addMatcher(matchers::translationUnitDecl(), this);
  }

  /// The file's root is matched before anything in it is visited. What is precompiled is not even loaded.
  void check(const matchers::MatchFinder::MatchResult& match) override {
    std::vector<clang::Decl*> own;
    for (clang::Decl* declaration : match.Context->getTranslationUnitDecl()->noload_decls()) {
      const clang::SourceLocation place = match.SourceManager->getExpansionLoc(declaration->getLocation());
      if (place.isValid() && !match.SourceManager->isInSystemHeader(place)) own.push_back(declaration);
    }
    match.Context->setTraversalScope(own);
  }
};

struct Module : tidy::ClangTidyModule {
  void addCheckFactories(tidy::ClangTidyCheckFactories& checks) override {
    checks.registerCheck<OwnCodeOnly>("scope-own-code");
  }
};

const tidy::ClangTidyModuleRegistry::Add<Module> added("scope",
                                                       "Limits the checks to the project's own code.");

}  // namespace
