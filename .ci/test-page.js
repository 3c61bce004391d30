// Opens the page that `--html` writes in Chromium, and checks what a reader would see.
//
//   node .ci/test-page.js target/debug/dsh-sim [SCREENSHOT.png]
//
// Chromium is `chromium` on the PATH, unless CHROMIUM names another.
import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { cpSync, existsSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, join, resolve } from 'node:path'
import { pathToFileURL } from 'node:url'
import { chromium } from 'playwright-core'

const [binary, screenshot] = process.argv.slice(2)
const cwd = mkdtempSync(join(tmpdir(), 'dsh-sim-page-'))
process.on('exit', () => rmSync(cwd, { recursive: true }))
cpSync(new URL('../sim/tests/fixtures/page', import.meta.url), cwd, { recursive: true })

assert.equal(spawnSync(resolve(binary), ['run', '--html', 'report.html'], { cwd }).status, 1)

const candidatePaths = (process.env.PATH ?? '').split(delimiter).map((directory) => join(directory, 'chromium'))
const executablePath = process.env.CHROMIUM ?? candidatePaths.find(existsSync)
assert.ok(executablePath, 'install Chromium, or name it in CHROMIUM')
const browser = await chromium.launch({ executablePath })
try {
  const page = await browser.newPage({ viewport: { width: 1200, height: 800 } })
  const pageUrl = pathToFileURL(join(cwd, 'report.html')).href
  /** @type {string[]} */
  const unexpectedEvents = []
  page.on('request', (request) => request.url() === pageUrl || unexpectedEvents.push(request.url()))
  page.on('console', (message) => unexpectedEvents.push(message.text()))
  await page.goto(pageUrl)

  const listCells = (/** @type {number} */ index) =>
    page.locator('.matrix tr').nth(index).locator('> *').allInnerTexts()
  assert.deepEqual(await listCells(0), ['Scenario', '0.1.0-rc.8', '0.2.3'])
  assert.match((await listCells(1)).join('|'), /^scenarios\/weather.yaml\|timer-leak\nexpect\nsnapshot\|not run$/)
  assert.deepEqual(await listCells(2), ['scenarios/overlap.yaml', 'not run', 'passed'])

  const [failed, passed] = await page.locator('.case').all()
  const visibleText = await failed.innerText()
  for (const text of ['error[expect]', 'error[timer-leak]', '<img src=x onerror=alert(1)>', '天气']) {
    assert.ok(visibleText.includes(text), `${text} is not in\n${visibleText}`)
  }
  const [timeline, message] = await Promise.all(
    ['.timeline', '.message'].map((selector) => failed.locator(selector).first().boundingBox()),
  )
  assert.ok(timeline && message && timeline.y < message.y && timeline.y < 400, 'the timeline is on the first screen')
  assert.deepEqual(await failed.locator('.mark b').allInnerTexts(), ['timer-leak', 'expect'])
  assert.match(await failed.locator('.subject').innerText(), /^1 weather.*expect$/s)
  assert.equal(await page.locator('script, img').count(), 0)
  assert.match(await failed.locator('del').innerText(), /"cloudy"/)
  assert.match(await failed.locator('ins').first().innerText(), /onerror/)

  assert.equal(await passed.locator('.timeline').isVisible(), false, 'a passed case is initially collapsed')
  await page.getByRole('link', { name: 'scenarios/overlap.yaml' }).click()
  assert.deepEqual(await passed.locator('.lane h3').allInnerTexts(), ['session a', 'session b', 'process 1'])
  const bars = await passed.locator('.lane').first().locator('.call .bar').all()
  const [long, short, barrier] = await Promise.all(bars.map((bar) => bar.boundingBox()))
  assert.ok(long && short && barrier)
  assert.ok(long.x === short.x && Math.abs(long.width - 4 * short.width) < 1, 'calls overlap, and are drawn to scale')
  assert.ok(Math.abs(long.x + long.width - barrier.x) < 1, 'a barrier starts where they end')

  if (screenshot) await page.screenshot({ path: screenshot, fullPage: true })
  assert.deepEqual(unexpectedEvents, [])
  console.log('ok: the page in Chromium')
} finally {
  await browser.close()
}
