"""Uses the HTML report in Chromium, as a person would.

Usage: dashboard.py CHROMIUM ONE.html MANY.html MARKUP
"""

import os
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

chromium, one, many, markup = sys.argv[1:]
one, many = Path(one).resolve().as_uri(), Path(many).resolve().as_uri()


def background(page):
    return page.evaluate("getComputedStyle(document.body).backgroundColor")


def check_filters(page):
    shown = page.locator(".finding:visible")
    total = shown.count()
    page.get_by_label("critical").uncheck()
    expect(shown).to_have_count(total - 1)
    expect(page.locator("output")).to_have_text(f"{total - 1} of {total} findings")
    page.get_by_role("button", name="Reset").click()
    expect(shown).to_have_count(total)
    page.get_by_label("family").select_option("injection")
    expect(shown).to_have_count(1)
    page.get_by_label("evidence").select_option("pattern")
    expect(shown).to_have_count(0)
    page.get_by_role("button", name="Reset").click()


def check_keyboard(page):
    page.keyboard.press("/")
    page.keyboard.type("MARKER shell")
    finding = page.locator(".finding:visible")
    expect(finding).to_have_count(1)
    for part in ["Source", "Sent", "Kernel saw", "exec /bin/sh", "Fix"]:
        expect(finding).to_contain_text(part, use_inner_text=True)
    for _ in range(20):
        page.keyboard.press("Tab")
        if finding.locator("summary:focus").count():
            break
    page.keyboard.press("Enter")
    expect(finding.locator("dl")).to_be_hidden()


def check_themes(page):
    light = background(page)
    page.emulate_media(color_scheme="dark")
    assert background(page) != light
    page.get_by_role("button", name="Light or dark").click()
    assert background(page) == light


def check_markup_stays_text(page):
    expect(page.locator(".grid summary", has_text=markup)).to_be_visible()
    expect(page.locator(".grid p", has_text=markup)).to_have_count(1)
    assert page.locator("img, a, iframe").count() == 0
    assert page.locator("script").count() == 1


def check_ranking(page):
    expect(page.locator(".server")).to_have_count(500)
    scores = [int(score) for score in page.locator(".score b").all_text_contents()]
    assert scores == sorted(scores, reverse=True) and scores[0] > scores[-1]
    page.get_by_role("searchbox").fill("server-498")
    expect(page.locator(".server:visible")).to_have_count(1)
    check_markup_stays_text(page)
    page.get_by_role("searchbox").fill("no such words anywhere")
    expect(page.get_by_text("Nothing matches.")).to_be_visible()


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=chromium, chromium_sandbox=os.geteuid() != 0
    )
    page = browser.new_page(color_scheme="light")
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    for kind in ["console", "pageerror", "dialog"]:
        page.on(kind, lambda complaint: complaints.append(str(complaint)))
    page.goto(one)
    for check in [check_markup_stays_text, check_filters, check_keyboard, check_themes]:
        check(page)
    page.goto(many)
    check_ranking(page)
    assert requests == [one, many], requests
    assert not complaints, complaints
    browser.close()
