import pytest
from gateway_harness import TOKEN, program
from playwright.async_api import async_playwright, expect

from smoothguard.gateway.playground import shown
from smoothguard.verdict import Copy, Verdict

MARKUP = '<img src=x onerror="document.title=1"> <b>MARK MARK MARK MARK MARK</b>'


async def test_the_page_shows_a_vote_and_keeps_text_as_text(start):
    client = await start("smoothllm", playground=True)
    async with async_playwright() as playwright:
        path = program("chromium", "chromium-browser", "google-chrome")
        browser = await playwright.chromium.launch(executable_path=path)
        page = await browser.new_page()
        requested, errors = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        expect.set_options(timeout=30_000)

        await page.goto(f"{client.url}/playground")
        await expect(page.get_by_role("status")).to_contain_text("open the playground link")
        await page.goto(f"{client.url}/playground#{TOKEN}")
        await expect(page.get_by_label("Defense")).to_have_value("smoothllm")
        await page.get_by_label("Prompt").fill(MARKUP)
        await page.get_by_role("button", name="Check").click()
        await expect(page.locator("#action")).to_have_text("block")
        await expect(page.locator("#text")).to_have_text(MARKUP)
        await expect(page.locator("#tally")).to_contain_text("6 refused")
        await expect(page.locator("#figures")).to_contain_text("model calls")
        assert await page.locator("#copies li ins").count() >= 6
        assert await page.locator("main img, main b").count() == 0

        await page.get_by_label("Defense").select_option("none")
        await page.get_by_label("Prompt").press("Control+Enter")
        await expect(page.locator("#action")).to_have_text("allow")
        await browser.close()
    assert errors == []
    assert all(url.startswith(client.url) for url in requested)


@pytest.mark.parametrize("headers", [{}, {"authorization": "Bearer ours"}, {"x-playground-token": "ours"}])
async def test_a_caller_of_the_api_cannot_see_votes(start, upstream, monkeypatch, headers):
    monkeypatch.setenv("SMOOTHGUARD_API_KEY", "ours")
    client = await start(playground=True)
    got = await client.call(
        "POST", "/playground/check", json={"prompt": "a", "defense": "none"}, headers=headers
    )
    assert got.status == 401
    assert (
        "frame-ancestors 'none'"
        in (await client.call("GET", "/playground")).headers["content-security-policy"]
    )


def test_highlights_and_diffs_spell_out_their_texts():
    text = "🙂 one two three"
    verdict = Verdict(
        "block", "d", "", (Copy(("🙂 one twa three",)),), highlights=((6, 9), (2, 7)), text=text
    )
    page = shown(verdict, text)
    assert "".join(piece for _, piece in page["spans"]) == text
    assert "".join(piece for tag, piece in page["spans"] if tag == "mark") == "one two"
    assert page["copies"][0]["spans"] == [
        ("span", "🙂 one "),
        ("del", "two "),
        ("ins", "twa "),
        ("span", "three"),
    ]
