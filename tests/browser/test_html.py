"""The HTML report in headless Chromium."""

import shutil
import unittest
from pathlib import Path

from comparisons import LAYERS, comparison, culprit
from support import ProgramTest, case, plugin, tensor, unruly

try:
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service
    from selenium.webdriver.common.keys import Keys
except ImportError:
    webdriver = None

# The least contrast of any text with what is behind it, as WCAG 2 measures it.
LEAST_CONTRAST = """
const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
  .map((part) => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
  .reduce((sum, part, i) => sum + part * [0.2126, 0.7152, 0.0722][i], 0.05);
const behind = (node) => {
  const colour = getComputedStyle(node).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
};
return Math.min(...[...document.body.querySelectorAll("*")].map((node) => {
  const ratio = light(getComputedStyle(node).color) / light(behind(node));
  return Math.max(ratio, 1 / ratio);
}));
"""


@unittest.skipUnless(
    webdriver and shutil.which("chromedriver"), "it needs chromium, chromium-driver and python3-selenium"
)
class Html(ProgramTest):
    @classmethod
    def setUpClass(cls):
        options = webdriver.ChromeOptions()
        for flag in (
            "--headless=new",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
        ):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        cls.browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        cls.addClassCleanup(cls.browser.quit)

    def open(self, status, *words):
        self.call(status, *words, "--html", "report.html")
        self.browser.get((self.folder / "report.html").as_uri())
        self.assertEqual(self.browser.get_log("browser"), [])

    def open_faults(self):
        positive = tensor([4, 8], fill={"kind": "uniform", "low": 1, "high": 2})
        cases = [case("planted::relu_that", {"x": positive, "fault": "spoils_one"}, like="relu")] * 3
        cases += [case("planted::lying_meta", {"x": tensor([2, 3], strides=[1, 2])}, like="relu")]
        cases += [unruly("raises_markup", sample='<img src=x onerror="alert(1)">'), unruly("is_wrong")]
        cases += [case("relu", {"self": tensor([3])}), case("sigmoid", {"self": tensor([3])})]
        table = self.table("cpu", {"op": "unruly::relu", "check": "element", "reason": "<b>known</b>"})
        loads = ("--load", plugin("planted"), "--load", plugin("unruly"))
        self.open(1, "replay", self.write_cases(cases), *loads, "--backend", "cpu", "--expect", table)

    def find(self, selector):
        return self.browser.find_elements("css selector", selector)

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def shown_ops(self):
        return [cell.text for cell in self.find("#matrix tbody tr:not([hidden]) th")]

    def test_it_opens_on_the_causes_with_the_first_in_full(self):
        self.open_faults()
        self.assertEqual(self.find("h1")[0].text, "3 causes of failure")
        first = self.find("#action .cause[open]")[0]
        for words in (
            "planted::relu_that",
            "3 cases",
            "worst [0, 3]",
            "kernel meta reference",
            "replay failures/",
        ):
            self.assertIn(words, first.text)
        self.assertEqual(len(self.find("#action .cause[open] svg")), 2)
        self.assertEqual(
            self.find("#action .cause[open] svg path.wrong")[0].get_attribute("d"), "M3 0h1v1h-1z"
        )
        self.assertEqual(
            [cell.get_attribute("textContent") for cell in self.find("td.differs")], ["[1, 2]", "[1, 2]"]
        )

    def test_users_words_stay_text_and_nothing_is_fetched(self):
        self.open_faults()
        self.assertEqual((len(self.find("script")), self.find("img, .gist b")), (1, []))
        words = self.find("main")[0].get_attribute("textContent")
        for markup in ("</pre><script>alert(1)</script>", "<img src=x", "<b>known</b>"):
            self.assertIn(markup, words)
        self.assertEqual(
            self.browser.execute_script("return performance.getEntriesByType('resource').length"), 0
        )

    def test_the_keyboard_searches_filters_and_follows_a_cell(self):
        self.open_faults()
        self.press("/", "ATEN rel")
        self.assertEqual(self.shown_ops(), ["aten::relu"])
        self.press(Keys.BACKSPACE * 8, Keys.TAB, "xf")
        self.assertEqual(self.shown_ops(), [])
        self.press(Keys.HOME, Keys.DOWN)
        self.assertEqual(self.shown_ops(), ["planted::lying_meta", "planted::relu_that", "unruly::relu"])
        self.press(Keys.TAB, Keys.TAB, Keys.TAB, Keys.ENTER)
        self.assertIn("planted::lying_meta", self.browser.switch_to.active_element.text)
        self.assertEqual(len(self.find("#action .cause[open]")), 2)

    def assert_fits_a_phone(self):
        self.browser.execute_script(
            "document.querySelectorAll('details').forEach((part) => part.open = true)"
        )
        phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        self.addCleanup(self.browser.execute_cdp_cmd, "Emulation.clearDeviceMetricsOverride", {})
        self.assertLessEqual(self.browser.execute_script("return document.documentElement.scrollWidth"), 360)

    def test_it_fits_a_phone_and_reads_in_both_schemes(self):
        self.open_faults()
        self.assert_fits_a_phone()
        pages = set()
        for scheme in ("dark", "light"):
            self.browser.execute_cdp_cmd(
                "Emulation.setEmulatedMedia",
                {"features": [{"name": "prefers-color-scheme", "value": scheme}]},
            )
            pages.add(self.find("body")[0].value_of_css_property("background-color"))
            self.assertGreaterEqual(self.browser.execute_script(LEAST_CONTRAST), 4.5)
        self.assertEqual(len(pages), 2)

    def test_a_bisection_marks_its_culprits_where_the_error_leaves_the_baseline(self):
        self.open(1, "report", "show", str(Path(__file__).parents[1] / "formats/1/model_report.json"))
        marks = self.find(".depth circle.culprit")
        self.assertEqual([mark.get_attribute("textContent") for mark in marks], ["gelu", "gelu_1"])
        candidate, baseline = (
            dict(
                point.split(",")
                for point in self.find(f".depth .{kind}")[0].get_dom_attribute("points").split()
            )
            for kind in ("candidate", "baseline")
        )
        for mark in marks:
            self.assertEqual(candidate[mark.get_dom_attribute("cx")], mark.get_dom_attribute("cy"))
        last = list(candidate)[-1]
        self.assertLess(float(candidate[last]), float(baseline[last]) - 100)

    def open_comparison(self, status, report):
        self.open(status, "report", "show", self.write("comparison.json", report))

    def heights(self, figure, kind):
        points = self.find(f"{figure} .{kind}")[0].get_dom_attribute("points").split()
        return dict(map(float, point.split(",")) for point in points)

    def test_a_comparison_plots_both_models_against_depth_and_against_the_step(self):
        steps = [{"step": i, "candidate": 0.01 if i >= 5 else 1e-7, "baseline": 1e-7} for i in range(8)]
        self.open_comparison(1, comparison([culprit("model.layers.7.mlp", steps=[5, 6, 7])], steps=steps))
        self.assertIn("in step 5", self.find("#culprits .cause[open]")[0].text)
        for figure, points, place in (".depth", 90, 23), (".steps", 8, 5):
            new, old = self.heights(figure, "candidate"), self.heights(figure, "baseline")
            self.assertEqual((len(new), list(new)), (points, list(old)))
            (mark,) = self.find(f"{figure} circle.culprit")
            self.assertIn("model.layers.7.mlp", mark.get_attribute("textContent"))
            first_apart = next(x for x in new if new[x] < old[x] - 100)
            self.assertEqual([float(mark.get_dom_attribute("cx")), list(new)[place]], [first_apart] * 2)

    def test_a_comparisons_names_stay_text_and_fit_a_phone(self):
        markup = '<img src=x onerror="alert(1)">'
        words = dict.fromkeys(("class", "op", "source", "check", "message", "case", "replay"), markup)
        names = [f"{markup}.{i}" for i in LAYERS]
        report = comparison(
            [culprit(name, steps=[0], **words) for name in names],
            weights=[{"name": name, "message": markup, "error": 1} for name in names],
            unpaired=[{"side": markup, "kind": markup, "name": name, "reason": markup} for name in names],
            steps=[{"step": 0, "candidate": 1, "baseline": 0}],
            **dict.fromkeys(("path", "candidate", "baseline"), markup),
            **dict.fromkeys(("notes", "layers"), (markup,)),
        )
        report["model"]["nodes"][0].update(node=names[0], module=names[0], op=markup, status=markup)
        report["model"]["outputs"][0]["name"] = markup
        for ranked in False, True:
            report["model"]["ranked"] = ranked
            self.open_comparison(1, report)
            self.assertEqual(self.find("img"), [])
            for part in "model", "culprits", "depth", "steps", "outputs", "weights", "unpaired":
                self.assertIn(markup, self.find(f"#{part}")[0].get_attribute("textContent"))
            self.assertIn(f"{markup}.* (30 weights: * is 0-29)", self.find("#weights")[0].text)
            self.assert_fits_a_phone()

    def test_passing_cases_are_only_counted(self):
        self.open(0, "run", "--op", "relu", "--backend", "cpu")
        self.assertEqual(self.find("h1")[0].text, "All is as expected")
        self.assertLess((self.folder / "report.html").stat().st_size, 15_000)
