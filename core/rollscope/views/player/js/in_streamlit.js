// The player as a Streamlit component.

export default function mount({ data: [data], parentElement }) {
  if (parentElement.player?.signature !== data.signature) {
    parentElement.player?.close();
    parentElement.player = new Player(data, parentElement);
  }
  return () => {
    // Called on a redraw as well as on removal, so only a player that has left the page is closed.
    const player = parentElement.player;
    setTimeout(() => player.node.isConnected || player.close());
  };
}
