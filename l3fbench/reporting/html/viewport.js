// The zoom and pan that several images of one size share. A place is [x, y] in an image's pixels, with the
// centre of the top-left one at (0, 0). The slider #zoom holds the number of doublings beyond the whole image.
class Viewport {
  constructor([height, width]) {
    this.size = [width, height];
    this.middle = this.size.map((side) => (side - 1) / 2);
    this.show(this.middle, 0);
  }

  get zoom() {
    return Number(element("zoom").value);
  }

  show(place, zoom) {
    this.focus = place;
    element("zoom").value = zoom;
  }

  // The zoom and pan as entries of the page's address.
  get address() {
    return this.zoom ? { zoom: this.zoom, x: this.focus[0].toFixed(3), y: this.focus[1].toFixed(3) } : { zoom: 0 };
  }

  open(address) {
    const place = [numberIn(address, "x", this.focus[0]), numberIn(address, "y", this.focus[1])];
    this.show(place, numberIn(address, "zoom", this.zoom));
  }

  // Screen pixels for each pixel of the image.
  scale(canvas) {
    return Math.min(canvas.width / this.size[0], canvas.height / this.size[1]) * 2 ** this.zoom;
  }

  // The place in the middle of the canvas: the focus, as far as the image's edges allow.
  centre(canvas) {
    return [canvas.width, canvas.height].map((side, axis) => {
      const slack = Math.max((this.size[axis] - side / this.scale(canvas)) / 2, 0);
      return clamp(this.focus[axis], this.middle[axis] - slack, this.middle[axis] + slack);
    });
  }

  toCanvas(canvas, place) {
    const centre = this.centre(canvas);
    return [canvas.width, canvas.height].map((side, axis) => side / 2 + (place[axis] - centre[axis]) * this.scale(canvas));
  }

  placeOf(canvas, event) {
    const [box, [x, y]] = [canvas.getBoundingClientRect(), this.centre(canvas)];
    return [
      x + (((event.clientX - box.left) / box.width - 0.5) * canvas.width) / this.scale(canvas),
      y + (((event.clientY - box.top) / box.height - 0.5) * canvas.height) / this.scale(canvas),
    ];
  }

  // Pans so that `place` lies under the pointer.
  hold(place, canvas, event) {
    const now = this.placeOf(canvas, event);
    this.focus = this.centre(canvas).map((value, axis) => value + place[axis] - now[axis]);
  }

  // Zooms about the pointer by a step of the wheel.
  turn(canvas, event) {
    const place = this.placeOf(canvas, event);
    element("zoom").value = this.zoom - 0.25 * Math.sign(event.deltaY);
    this.hold(place, canvas, event);
  }
}

// Clears a canvas, and gives it one pixel for each of the screen's.
function resetCanvas(canvas) {
  const box = canvas.getBoundingClientRect();
  canvas.width = Math.round(box.width * devicePixelRatio);
  canvas.height = Math.round(box.height * devicePixelRatio);
}
