// Shows the page of `export --format flamegraph` in a frame that is as tall as its graph.

const FRAMED_STYLE = `
  body { height: auto; }
  h1 { display: none; }
  header, main, footer { padding-inline: 2px; }
  header { padding-top: 2px; border: 0; }
  main { flex: none; max-height: 480px; overflow-y: auto; }
  footer { min-height: 72px; padding-bottom: 0; font-size: 13px; }
  input, button { border: 1px solid var(--rule); border-radius: 6px; background: none; font-size: 13px; }`;

function flameFrame(flame) {
  const onload = () => {
    const inner = frame.contentDocument;
    inner.head.append(html("style", {}, FRAMED_STYLE));
    const fit = () => (frame.style.height = `${inner.body.offsetHeight + 1}px`);
    new frame.contentWindow.ResizeObserver(() => requestAnimationFrame(fit)).observe(inner.body);
    fit();
  };
  const json = JSON.stringify(flame).replaceAll("<", "\\u003c");
  const srcdoc = data.flamePage.replace("{{data}}", () => json);
  const frame = html("iframe", { title: `Flame graph: ${flame.title}`, onload, srcdoc });
  return frame;
}

// A view for choices(). `sides` names the run and the baseline of a difference.
function flameView(title, flame, unit, sides) {
  const subject = sides ?? { run: capital(flame.steps ?? "") };
  const show = () => flame.nodes.length
    ? flameFrame({ ...flame, ...subject, title, unit, notes: [] })
    : faint(flame.whyEmpty);
  return [title, show];
}
